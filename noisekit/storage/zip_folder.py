"""A folder inside a zip file, which is read where it lies: on this machine or on S3."""

import io
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from noisekit.errors import InputError
from noisekit.files import require_size
from noisekit.storage.contract import Entry, MissingKeyError, Store, key_prefix

READ_AHEAD = 2**18  # bytes that are fetched at once from a remote archive
UTF8_FLAG = 0x800  # of an entry whose name is in UTF-8


class _RemoteFile(io.RawIOBase):
    """A key as a file that can seek, so that a zip file is read in place."""

    def __init__(self, store: Store, key: str) -> None:
        self.store = store
        self.key = key
        self.position = 0
        self.size = store.size(key)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}
        self.position = max(0, origins[whence] + offset)
        return self.position

    def readinto(self, buffer: Any) -> int:
        if self.position >= self.size:
            return 0
        data = self.store.get(self.key, self.position, len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


def _entry_name(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without saying so, and PowerShell writes backslashes."""
    name = entry.filename
    if not entry.flag_bits & UTF8_FLAG:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


class ZipFolder(Store):
    """A folder inside a zip file. It cannot be written to."""

    def __init__(self, holder: Store, name: str, inner: str) -> None:
        self.where = holder.uri(name)
        self.prefix = key_prefix(inner)
        self.local_archive = holder.path(name)
        try:
            file = self.local_archive or io.BufferedReader(_RemoteFile(holder, name), READ_AHEAD)
            self.archive = zipfile.ZipFile(file)
        except (zipfile.BadZipFile, OSError) as error:
            raise InputError(f"{self.where}: cannot read it ({error}). Download it again.") from None
        named = {_entry_name(entry): entry for entry in self.archive.infolist()}
        self.entries = {name: entry for name, entry in named.items() if not name.endswith("/")}

    def uri(self, key: str = "") -> str:
        return f"{self.where}/{self.prefix}{key}".rstrip("/")

    def file_of(self, key: str) -> Path | None:
        return self.local_archive

    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes:
        try:
            require_size(self.size(key), self.uri(key))
            data = self.archive.read(self.entries[self.prefix + key])
            return data[offset:][:length]
        except KeyError:
            raise MissingKeyError(f"{self.uri(key)} does not exist.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError) as error:
            raise InputError(f"{self.uri(key)}: cannot unpack it ({error}). Unzip or download it again.") from None

    def size(self, key: str) -> int:
        return self.entries[self.prefix + key].file_size

    def exists(self, key: str) -> bool:
        return self.prefix + key in self.entries

    def list(self, folder: str = "") -> dict[str, Entry]:
        prefix = self.prefix + key_prefix(folder)
        return {
            name.removeprefix(prefix): Entry(entry.file_size, None)
            for name, entry in self.entries.items()
            if name.startswith(prefix)
        }

    def put(self, key: str, data: bytes) -> None:
        raise self._read_only()

    def create(self, key: str, data: bytes) -> None:
        raise self._read_only()

    def delete(self, keys: Iterable[str]) -> None:
        raise self._read_only()

    def _read_only(self) -> InputError:
        return InputError(f"{self.where} cannot be written to.")
