"""A container, as a process under bubblewrap that sees only what its image and its pod would give it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


def _image(name):
    """The folders of this machine that stand in for an image, and its PATH."""
    if name.startswith("argoexec"):
        programs = Path(shutil.which("argoexec")).parent
        return [programs], programs
    if "/versitygw:" in name:
        programs = Path(shutil.which("versitygw")).parent
        return [programs], programs
    assert "noisekit:" in name, f"no stand-in for the image {name}"
    return [sys.prefix, sys.base_prefix, ROOT / "noisekit", ROOT / "pipelines"], Path(sys.executable).parent


class Sandbox:
    def __init__(self, container, user, environment, mounts, log):
        folders, programs = _image(container["image"])
        command = ["bwrap", "--unshare-user", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--new-session"]
        command += ["--uid", str(user), "--gid", str(user), "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
        for source, target, writable in sorted(mounts, key=lambda mount: len(mount[1])):
            command += ["--bind" if writable else "--ro-bind", source, target]
        for folder in ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/sys/devices/system/cpu", *folders]:
            command += ["--ro-bind-try", folder, folder]
        if container.get("securityContext", {}).get("readOnlyRootFilesystem"):
            command += ["--remount-ro", "/"]
        image_environment = {"PATH": f"{programs}:/usr/bin:/bin", "USER": "noisekit", "PYTHONUNBUFFERED": "1"}
        reader, writer = os.pipe()
        command += ["--chdir", "/", "--info-fd", str(writer), "--", *container["command"], *container.get("args", ())]
        with log.open("wb") as output:
            self.process = subprocess.Popen(
                [shutil.which("bwrap"), *command[1:]],
                env=image_environment | {"AWS_EC2_METADATA_DISABLED": "true"} | environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[writer],
            )
        os.close(writer)
        with os.fdopen(reader) as info:
            self.pid = json.load(info)["child-pid"]

    def signal(self, number):
        """To the container's first process, as a kubelet does."""
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill_children(self):
        """What the kernel does when memory runs out."""
        for children in Path(f"/proc/{self.pid}/task").glob("*/children"):
            with suppress(ProcessLookupError, FileNotFoundError):
                for child in children.read_text().split():
                    os.kill(int(child), signal.SIGKILL)
