"""Installs the wheel as a user would, with the newest packages that it allows, and runs the tests here on that."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.wheel import build_wheel

if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="noisekit-installed-") as scratch:
        folder = Path(scratch)
        wheel = build_wheel(folder)
        print("Installing the wheel with the newest packages: about 3 GB.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True, timeout=300)
        pip = [folder / "venv/bin/pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", f"{wheel}[train]"], check=True, timeout=1800)
        subprocess.run([*pip, "freeze", "--exclude", "annotation-noisekit"], check=True, timeout=300)
        environment = os.environ | {"NOISEKIT_TEST_INSTALL": str(folder / "venv")}
        statuses = [
            subprocess.run([sys.executable, "-m", *command, *sys.argv[1:]], env=environment, timeout=1800).returncode
            for command in (
                ["pytest", "tests/installed/test_verbs.py"],
                ["tests.cluster.launch", "tests/installed/test_cluster_verbs.py"],
            )
        ]
    sys.exit(max(statuses))
