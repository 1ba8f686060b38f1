"""Builds images/Dockerfile with buildah and trains in it. Needs root, and Debian's buildah and mmdebstrap.

The base is made on the spot from Debian's packages and conda-forge's Python, so it needs no registry.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.conda import programs
from tests.support.sweeps import noisekit, write_sweep

ROOT = Path(__file__).parents[2]
LIMITS = ["--network=host", "--ulimit", "nofile=4096:4096", "--ulimit", "nproc=4096:4096"]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def run(*command, timeout=3000, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)
    assert done.returncode == 0, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout.strip()


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    if not all(map(shutil.which, ("buildah", "mmdebstrap", "bwrap"))):
        run("apt-get", "update")
        run("apt-get", "install", "--yes", "buildah", "netavark", "mmdebstrap", "bubblewrap")
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
    )
    os.environ |= {"BUILDAH_ISOLATION": "chroot", "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf")}
    run("mmdebstrap", "--variant=minbase", "--include=ca-certificates,zlib1g", "bookworm", folder / "base.tar")
    try:
        base = run("buildah", "from", "scratch")
        run("buildah", "add", base, folder / "base.tar", "/")
        run("buildah", "add", base, programs("python=3.15").parent, "/opt/python")
        run("buildah", "config", "--env", "PATH=/opt/python/bin:/usr/sbin:/usr/bin:/sbin:/bin", base)
        run("buildah", "commit", base, "localhost/base")
        # pip in the build trusts what this machine trusts.
        options = [*LIMITS, "--build-arg", "BASE=localhost/base", "--volume", f"{CERTIFICATES}:/etc/pip-ca.crt:ro"]
        (folder / "pip.conf").write_text("[global]\ncert = /etc/pip-ca.crt\ntimeout = 180\n")
        options += ["--volume", f"{folder}/pip.conf:/etc/pip.conf:ro", "--layers=false"]
        run("make", "image", "ENGINE=buildah", "IMAGE=localhost/noisekit:test", f"ARGS={' '.join(options)}", cwd=ROOT)
        yield run("buildah", "from", "localhost/noisekit:test")
    finally:
        run("buildah", "rm", "--all")
        run("buildah", "rmi", "--all", "--force")


def test_the_image_trains_as_its_own_user_on_a_read_only_root(container, tmp_path):
    config = json.loads(run("buildah", "inspect", container))["OCIv1"]["config"]
    assert (config["User"], config["Entrypoint"]) == ("10001:10001", ["noisekit"])
    plan = noisekit("step", "plan", write_sweep(tmp_path), "--store", tmp_path / "tmp/store").stdout.strip()
    run("chown", "-R", config["User"], tmp_path / "tmp")

    # Where GKE mounts the driver. Any library can show that the loader looks there.
    (tmp_path / "driver").mkdir()
    shutil.copy(next(Path("/usr/lib").glob("*/libz.so.1")), tmp_path / "driver/libmounted.so.1")

    def inside(*command):
        mounts = ["--ro-bind", run("buildah", "mount", container), "/", "--bind", tmp_path / "tmp", "/tmp"]
        mounts += ["--tmpfs", "/usr/local", "--dir", "/usr/local/nvidia"]
        mounts += ["--ro-bind", tmp_path / "driver", "/usr/local/nvidia/lib64"]
        mounts += ["--proc", "/proc", "--dev", "/dev", "--ro-bind", "/sys", "/sys", "--chdir", config["WorkingDir"]]
        as_user = ["setpriv", "--reuid", "10001", "--regid", "10001", "--clear-groups", "--no-new-privs"]
        environment = dict(variable.split("=", 1) for variable in config["Env"])
        sandbox = [
            shutil.which("bwrap"),
            "--unshare-net",
            "--unshare-pid",
            "--cap-add",
            "CAP_SETUID",
            "--cap-add",
            "CAP_SETGID",
        ]
        return run(*sandbox, *mounts, *as_user, *command, env=environment, timeout=600)

    assert inside("sh", "-c", "id -un; touch /opt/x 2>&1 || true").splitlines() == [
        "noisekit",
        "touch: cannot touch '/opt/x': Read-only file system",
    ]
    assert inside("python", "-c", "import torch; print(torch.version.cuda)") != "None"
    assert inside("python", "-c", "import ctypes; print(ctypes.CDLL('libmounted.so.1')._name)") == "libmounted.so.1"
    for index in (0, 1):
        assert inside("noisekit", "step", "execute", plan, index, "--store", "/tmp/store").startswith("box AP")
    summary = json.loads(inside("noisekit", "step", "aggregate", plan, "--store", "/tmp/store", "--json"))
    assert len(summary["runs"]) == 2 and Path(tmp_path, summary["report"].lstrip("/")).is_file()
