"""The test cluster's programs. These versions have known flaws, so they run only without a network."""

import os
import subprocess
import sys

from tests.support.conda import building, programs
from tests.support.minio import PACKAGE

ARGO_MODULE, ARGO_VERSION = "github.com/argoproj/argo-workflows/v4", "v4.0.5"
KUBERNETES = ("etcd=3.4.16", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3")


def folders():
    """Those that hold the programs, which are fetched or built on first use."""
    return [programs(*KUBERNETES, "argo-cli=4.0.4", "bubblewrap", "openssl"), programs(PACKAGE), _argo()]


def _argo():
    with building(f"argo-{ARGO_VERSION}") as (folder, needed):
        if needed:
            print("Building Argo's controller and executor, once. It takes about six minutes.", file=sys.stderr)
            _build_argo(folder)
    return folder / "bin"


def _build_argo(folder):
    go_bin, source = programs("go-nocgo=1.26"), folder / "source"
    environment = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    environment.pop("GOROOT", None)
    commands = [f"{ARGO_MODULE}/cmd/{name}" for name in ("workflow-controller", "argoexec")]

    def go(*arguments):
        done = subprocess.run(
            [go_bin / "go", *arguments], cwd=source, env=environment, capture_output=True, timeout=3000
        )
        assert done.returncode == 0, done.stderr.decode()[-4000:]

    source.mkdir(exist_ok=True)
    (source / "go.mod").write_text("module scratch\n\ngo 1.26\n")
    go("get", "-tool", *(f"{command}@{ARGO_VERSION}" for command in commands))
    go("mod", "vendor")
    # A module's archive drops symbolic links, and the executor needs this one.
    (source / "vendor" / ARGO_MODULE / "workflow/executor/osspecific/signal_linux.go").symlink_to("signal_darwin.go")
    go("build", "-gcflags=all=-N -l", "-o", f"{folder}/bin/", *commands)
