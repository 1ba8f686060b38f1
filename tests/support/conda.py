"""Programs that the tests need, from conda-forge. They are installed once, outside the checkout."""

import asyncio
import fcntl
import os
from contextlib import contextmanager
from pathlib import Path

from noisekit.files import digest

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "noisekit-tests"


@contextmanager
def building(name):
    """Yields a cache folder, and whether it is yet to be filled. Parallel tests wait for one another."""
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = CACHE / name
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        folder.mkdir(exist_ok=True)
        yield folder, not (folder / ".complete").exists()
        (folder / ".complete").touch()


def programs(*specs):
    """The bin folder of an environment that holds these packages."""
    with building(f"conda-{digest(specs)}") as (prefix, needed):
        if needed:
            asyncio.run(_install(specs, prefix))
    return prefix / "bin"


async def _install(specs, prefix):
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
