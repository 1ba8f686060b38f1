"""Temporary files and folders, which a later command removes if the one that made them was killed.

Each name holds its maker's machine and process id. So no lock is needed, and some file systems have none.
"""

import hashlib
import os
import platform
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

PARTIAL = ".noisekit-partial"
FOREIGN_SECONDS = 24 * 3600  # another machine's partial file is taken to be abandoned once it is this old

_MAKER = re.compile(r"\.(?P<machine>[0-9a-f]{8})-(?P<pid>\d{1,9})-")


@cache
def machine() -> str:
    """Containers may share a host name, but a process id means something only within its own namespace."""
    namespace = os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
    return hashlib.sha256(f"{platform.node()} {namespace}".encode()).hexdigest()[:8]


def partial_path(folder: Path) -> Path:
    """A new, hidden name in a folder."""
    return folder / f".{machine()}-{os.getpid()}-{secrets.token_hex(6)}{PARTIAL}"


def _is_abandoned(partial: Path) -> bool:
    import psutil

    maker = _MAKER.match(partial.name)
    if maker and maker["machine"] == machine():
        return not psutil.pid_exists(int(maker["pid"]))
    return time.time() - partial.lstat().st_mtime > FOREIGN_SECONDS


def remove(partial: Path) -> None:
    if partial.is_dir():
        shutil.rmtree(partial, ignore_errors=True)
    else:
        partial.unlink(missing_ok=True)


def _remove_abandoned(partials: Iterable[Path]) -> None:
    for partial in partials:
        with suppress(OSError):  # another command has removed it, or it is another user's
            if _is_abandoned(partial):
                remove(partial)


def tidy_folder(folder: Path, *, deep: bool = False) -> None:
    """Remove what killed commands left in a folder, and if `deep` in those below it."""
    search = folder.rglob if deep else folder.glob
    with suppress(OSError):
        _remove_abandoned(list(search(f".*{PARTIAL}")))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder on the local disk. It may hold a whole dataset, so one that was abandoned goes first."""
    parent = Path(tempfile.gettempdir())
    _remove_abandoned(list(parent.glob(f".{machine()}-*{PARTIAL}")))
    folder = partial_path(parent)
    folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        remove(folder)
