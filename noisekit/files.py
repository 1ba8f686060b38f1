"""Reading users' files, writing files whole, and naming content by its hash."""

import codecs
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from noisekit.errors import InputError
from noisekit.temporary import partial_path

MAX_INPUT_BYTES = 4 * 2**30


def require_size(size: int, where: object, limit: int = MAX_INPUT_BYTES) -> None:
    if size > limit:
        raise InputError(f"{where} is over {limit >> 20:,} MB, the most that such a file may be. Give a smaller one.")


def read_input(path: Path, limit: int = MAX_INPUT_BYTES) -> bytes:
    """The bytes of a file that the user named, less any UTF-8 byte order mark."""
    try:
        require_size(path.stat().st_size, path, limit)
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}.") from None


@contextmanager
def write_durably(path: Path) -> Iterator[BinaryIO]:
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def write_whole(path: Path) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` complete or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path.parent)
    try:
        with write_durably(partial) as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: object) -> str:
    """A short name for JSON-like data, whatever the order of its keys."""
    return sha256(msgspec.json.encode(value, order="sorted"))[:20]
