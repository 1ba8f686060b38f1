"""Creating a file so that of several writers the first wins, and no reader ever sees a part of it.

A hard link does that. Where there are none (SMB, exFAT, a mounted drive), a folder is renamed instead: renaming
fails if a folder with files in it already has the name.
"""

import os
from contextlib import suppress
from pathlib import Path

from noisekit import temporary
from noisekit.files import write_durably

CLAIM = ".noisekit-claim"
_CONTENT = "content"


def create(path: Path, data: bytes) -> None:
    """Write `path` unless it exists."""
    path.parent.mkdir(parents=True, exist_ok=True)
    offer = temporary.partial_path(path.parent)
    offer.mkdir()
    try:
        with write_durably(offer / _CONTENT) as file:
            file.write(data)
        try:
            os.link(offer / _CONTENT, path)
        except FileExistsError:
            pass
        except OSError:  # file systems differ in how they say that they have no links
            _create_by_claim(path, offer)
    finally:
        temporary.remove(offer)


def delete(path: Path) -> None:
    path.unlink(missing_ok=True)
    temporary.remove(_claim_on(path))


def _claim_on(path: Path) -> Path:
    return path.with_name(f".{path.name}{CLAIM}")


def _create_by_claim(path: Path, offer: Path) -> None:
    """The first offer becomes the claim. Whoever then finds content in the claim moves it into place.

    So it does not matter if the winner is killed in between. The emptied claim stays, to keep late writers out.
    """
    claim = _claim_on(path)
    # In this order, since content only ever moves from the claim to the path.
    if claim.exists() and not (claim / _CONTENT).exists() and not path.exists():
        temporary.remove(claim)  # the file has been deleted by hand
    if path.exists():
        return
    (offer / "claimed").touch()
    try:
        offer.rename(claim)
    except OSError:
        if not claim.exists():
            raise
    with suppress(FileNotFoundError):
        (claim / _CONTENT).replace(path)
