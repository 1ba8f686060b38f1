import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def install():
    """On a machine without libGL, a user follows the advice that noisekit gives. So does this."""
    folder = Path(os.environ["NOISEKIT_TEST_INSTALL"])
    if subprocess.run([folder / "bin/python", "-c", "import cv2"], capture_output=True, timeout=120).returncode:
        pip = folder / "bin/pip"
        subprocess.run([pip, "uninstall", "-y", "opencv-python"], check=True, timeout=300)
        headless = [pip, "install", "--force-reinstall", "--no-deps", "opencv-python-headless"]
        subprocess.run(headless, check=True, timeout=600)
    return folder


@pytest.fixture
def installed(install, tmp_path):
    """Calls the installed command from an empty folder, as a user whose caches are empty."""
    (tmp_path / "home").mkdir()

    def call(*arguments, status=0):
        unset = ("XDG_CACHE_HOME", "HF_HOME", "OMP_NUM_THREADS", "PYTHONPATH", "VIRTUAL_ENV")
        environment = {name: value for name, value in os.environ.items() if name not in unset}
        environment |= {"HOME": str(tmp_path / "home"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        command = [install / "bin/noisekit", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)
        assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr and "Warning:" not in done.stderr, done.stderr
        assert "trying again" not in done.stderr, done.stderr
        return done.stdout

    return call
