"""Reading users' files, writing files whole, and naming content by its hash."""

import codecs
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from noisekit.errors import InputError

PARTIAL = ".noisekit-partial"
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
def write_whole(path: Path, *, replace: bool = True) -> Iterator[BinaryIO]:
    """Open a file that appears at `path` complete or not at all.

    Without `replace`, the first writer wins and the others get FileExistsError.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(8)}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def require_output(path: Path, *inputs: Path) -> None:
    """A file that the user asks for may not be one of the files that it is made from."""
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also the input, which would be lost. Choose another name for the output.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a plain file. Name a file for the output.")
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path}: cannot write it, since {folder} is not a folder that may be written to.")


@contextmanager
def writing_output(path: Path, *inputs: Path) -> Iterator[BinaryIO]:
    require_output(path, *inputs)
    try:
        with write_whole(path.resolve()) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}.") from None


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: object) -> str:
    """A short name for JSON-like data, whatever the order of its keys."""
    return sha256(msgspec.json.encode(value, order="sorted"))[:20]
