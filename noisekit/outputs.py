"""Writing the files that a user asks for, without losing any.

An input is never written over. Any other file is replaced only if it is empty, if it is still exactly as noisekit
wrote it, or by force. So a command can be repeated, and an output that someone has since corrected is safe.

A JSON file shows that it is noisekit's by its last line: its hash, in spaces and tabs, which every parser skips.
A folder of several files lists their hashes in `noisekit.sha256`, as sha256sum would.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from noisekit.errors import InputError
from noisekit.files import sha256, write_whole
from noisekit.temporary import tidy_folder

LISTING = "noisekit.sha256"
SIGNATURE_BYTES = 65  # 64 bits, and the end of the line

Write = Callable[[bytes], object]
Listing = set[tuple[str, str]]  # each file's name and hash


def _signature(content_hash: bytes) -> bytes:
    bits = f"{int.from_bytes(content_hash[:8]):064b}"
    return bits.replace("0", " ").replace("1", "\t").encode() + b"\n"


def is_signed(path: Path) -> bool:
    """Whether a JSON file is exactly as noisekit wrote it."""
    length = path.stat().st_size - SIGNATURE_BYTES
    if length < 0:
        return False
    with path.open("rb") as file:
        file.seek(length)
        signature = file.read()
        if signature.strip():
            return False
        file.seek(0)
        return signature == _signature(hashlib.sha256(file.read(length)).digest())


def parse_listing(data: bytes) -> Listing:
    lines = (line.partition("  ") for line in data.decode(errors="replace").splitlines())
    return {(name, content) for content, _, name in lines if len(content) == 64}


def _read_listing(folder: Path) -> Listing:
    path = folder / LISTING
    return parse_listing(path.read_bytes()) if path.is_file() else set()


def _write_listing(folder: Path, listing: Listing) -> None:
    with write_whole(folder / LISTING) as file:
        file.write("".join(f"{content}  {name}\n" for name, content in sorted(listing)).encode())


def _is_listed(folder: Path, listing: Listing, path: Path) -> bool:
    return (path.relative_to(folder).as_posix(), sha256(path.read_bytes())) in listing


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}.") from None


class Outputs:
    """Where one command may write. Check each destination before the work starts; writing checks it again."""

    def __init__(self, *inputs: str | Path | None, force: bool = False) -> None:
        self.force = force
        self._inputs: set[tuple[int, int]] = set()
        self.protect(inputs)

    def protect(self, inputs: Iterable[str | Path | None]) -> None:
        """Each is a file, or a place inside a zip file. Anything else, such as a folder or a URI, is passed over."""
        for location in filter(None, inputs):
            path = Path(location).expanduser()
            with suppress(OSError):
                holder = next((each for each in (path, *path.parents) if each.exists()), path)
                if holder.is_file():
                    self._inputs.add(_inode(holder))

    def check_file(self, path: Path, is_ours: Callable[[Path], bool] = is_signed) -> None:
        with _explained(path):
            folder = next(parent for parent in path.resolve().parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise InputError(f"{path}: cannot write it, since {folder} is not a folder that may be written to.")
            if not path.exists():
                return
            if not path.is_file():
                raise InputError(f"{path} is not a plain file. Name a file for the output.")
            if _inode(path) in self._inputs:
                raise InputError(f"{path} is also an input, which would be lost. Choose another name for the output.")
            if not (self.force or path.stat().st_size == 0 or is_ours(path)):
                raise InputError(
                    f"{path} would be overwritten, and it is not a file that noisekit wrote, or it has been changed "
                    "since. Choose another name for the output, or add --force to replace it."
                )

    @contextmanager
    def file(self, path: Path, is_ours: Callable[[Path], bool]) -> Iterator[BinaryIO]:
        self.check_file(path, is_ours)
        target = path.resolve()
        tidy_folder(target.parent)
        with _explained(path), write_whole(target) as file:
            yield file

    @contextmanager
    def json_file(self, path: Path) -> Iterator[Write]:
        """Yields the function to write with. The file is signed at its end."""
        content_hash = hashlib.sha256()
        with self.file(path, is_signed) as file:

            def write(data: bytes) -> None:
                content_hash.update(data)
                file.write(data)

            yield write
            file.write(_signature(content_hash.digest()))

    def check_folder(self, folder: Path, patterns: Sequence[str]) -> None:
        """`patterns` match every name that the command may write there."""
        self._check_in_folder(folder, _matching(folder, patterns))

    def _check_in_folder(self, folder: Path, paths: Iterable[Path]) -> None:
        self.check_file(folder / LISTING, lambda _: bool(_read_listing(folder)))
        is_ours = partial(_is_listed, folder, _read_listing(folder))
        for path in paths:
            self.check_file(path, is_ours)

    def write_folder(self, folder: Path, files: Mapping[str, bytes], patterns: Sequence[str] = ()) -> None:
        """Files that the same command wrote there before, and does not write now, are removed: they are stale."""
        self._check_in_folder(folder, [folder / name for name in files])
        with _explained(folder):
            old = _read_listing(folder)
            new = {(name, sha256(data)) for name, data in files.items()}
            tidy_folder(folder)
            _write_listing(folder, old | new)  # so that either version is known if this command is killed
            for path in _matching(folder, patterns):
                is_stale = path.relative_to(folder).as_posix() not in files
                if is_stale and path.is_file() and _is_listed(folder, old, path) and _inode(path) not in self._inputs:
                    path.unlink()
            for name, data in files.items():
                with write_whole((folder / name).resolve()) as file:
                    file.write(data)
            others = {(name, content) for name, content in old if name not in files and (folder / name).is_file()}
            _write_listing(folder, others | new)
