"""Programs that the tests build from their makers' Go modules, once, outside the checkout."""

import os
import subprocess
import sys

from tests.support.conda import building, programs


def built(module, version, commands, links=()):
    """The folder that holds them. `links` are (name, target) pairs, since a module's archive drops symbolic links."""
    with building(f"{module.split('/')[2]}-{version}") as (folder, needed):
        if needed:
            print(f"Building {', '.join(commands)}, once. It takes a few minutes.", file=sys.stderr)
            _build(folder, module, version, [f"{module}/cmd/{name}" for name in commands], links)
    return folder / "bin"


def _build(folder, module, version, packages, links):
    go_bin, source = programs("go-nocgo=1.26"), folder / "source"
    environment = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    environment.pop("GOROOT", None)

    def go(*arguments):
        done = subprocess.run(
            [go_bin / "go", *arguments], cwd=source, env=environment, capture_output=True, timeout=3000
        )
        assert done.returncode == 0, done.stderr.decode()[-4000:]

    source.mkdir(exist_ok=True)
    (source / "go.mod").write_text("module scratch\n\ngo 1.26\n")
    go("get", "-tool", *(f"{package}@{version}" for package in packages))
    go("mod", "vendor")
    for name, target in links:
        (source / "vendor" / module / name).symlink_to(target)
    go("build", "-gcflags=all=-N -l", "-o", f"{folder}/bin/", *packages)  # unoptimised, it builds in half the time
