"""A store in a folder on this machine."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from noisekit import temporary
from noisekit.errors import InputError, NoisekitError
from noisekit.files import write_whole
from noisekit.storage import exclusive
from noisekit.storage.contract import Entry, MissingKeyError, Store


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root

    def uri(self, key: str = "") -> str:
        return str(self.root / key)

    def path(self, key: str) -> Path:
        return self.root / key

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise MissingKeyError(f"{self.uri(key)} does not exist.") from None
        except (PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError) as error:
            raise InputError(f"{self.uri(key)}: {error.strerror}.") from None
        except OSError as error:
            raise NoisekitError(f"{self.uri(key)}: {error.strerror}.") from None

    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes:
        with self._explained(key), self.path(key).open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def put(self, key: str, data: bytes) -> None:
        with self._explained(key), write_whole(self.path(key)) as file:
            file.write(data)

    def create(self, key: str, data: bytes) -> None:
        with self._explained(key):
            exclusive.create(self.path(key), data)

    def tidy(self, folder: str) -> None:
        temporary.tidy_folder(self.path(folder), deep=True)

    def remove_empty(self, folder: str) -> None:
        for path, _, _ in os.walk(self.path(folder), topdown=False):
            with suppress(OSError):
                Path(path).rmdir()

    def exists(self, key: str) -> bool:
        with self._explained(key):
            return self.path(key).is_file()

    def size(self, key: str) -> int:
        with self._explained(key):
            return self.path(key).stat().st_size

    def list(self, folder: str = "") -> dict[str, Entry]:
        top = self.path(folder)
        entries = {}
        for parent, names in _walk(top):
            prefix = "" if parent == top else f"{parent.relative_to(top).as_posix()}/"
            for name in names:
                with suppress(FileNotFoundError):  # a broken link, or a file that was just deleted
                    status = (parent / name).stat()
                    entries[prefix + name] = Entry(status.st_size, None, status.st_mtime)
        return entries

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with self._explained(key):
                exclusive.delete(self.path(key))


def _walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder under `top`, once even if links lead to it, with its files. What is being written is left out."""
    visited = set()
    for parent, subfolders, names in os.walk(top, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited:
            subfolders.clear()
            continue
        visited.add(real_path)
        subfolders[:] = sorted(name for name in subfolders if not name.endswith((temporary.PARTIAL, exclusive.CLAIM)))
        yield Path(parent), [name for name in names if not name.endswith(temporary.PARTIAL)]
