"""Users' data, wherever it is: in a folder, on S3, or inside a zip file in either."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from noisekit.data import Format, image_files
from noisekit.data.annotations import Annotations, ImageInfo
from noisekit.data.coco import CocoFile
from noisekit.data.formats import read_annotations
from noisekit.data.formats.draft import Source
from noisekit.errors import InputError
from noisekit.files import require_size
from noisekit.outputs import LISTING, is_signed, parse_listing
from noisekit.storage.store import DEFAULT_STORE, THREADS, Entry, MissingKeyError, Store, open_store

# A folder of labels, and the folder that holds their images in that format's usual layout.
IMAGE_FOLDERS = {"labels": "images", "Annotations": "JPEGImages", "gtFine": "leftImg8bit"}


class _RemoteFile(io.RawIOBase):
    """A key as a file that can seek, so that a zip file is read in place."""

    def __init__(self, store: Store, key: str) -> None:
        self.store, self.key, self.at, self.size = store, key, 0, store.size(key)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.at = max(0, offset + (0, self.at, self.size)[whence])
        return self.at

    def readinto(self, buffer: Any) -> int:
        data = self.store.get(self.key, self.at, len(buffer)) if self.at < self.size else b""
        buffer[: len(data)] = data
        self.at += len(data)
        return len(data)


def _entry_name(entry: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without saying so, and PowerShell writes backslashes."""
    name = entry.filename
    if not entry.flag_bits & 0x800:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


class ZipFolder(Store):
    """A folder inside a zip file. It cannot be written to."""

    def __init__(self, holder: Store, name: str, inner: str) -> None:
        self.where, self.prefix = holder.uri(name), f"{inner}/" if inner else ""
        self.local_archive = holder.path(name)
        try:
            self.archive = zipfile.ZipFile(holder.path(name) or io.BufferedReader(_RemoteFile(holder, name), 2**18))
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
            return self.archive.read(self.entries[self.prefix + key])[offset:][:length]
        except KeyError:
            raise MissingKeyError(f"{self.uri(key)} does not exist.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, NotImplementedError) as error:
            raise InputError(f"{self.uri(key)}: cannot unpack it ({error}). Unzip or download it again.") from None

    def size(self, key: str) -> int:
        return self.entries[self.prefix + key].file_size

    def exists(self, key: str) -> bool:
        return self.prefix + key in self.entries

    def list(self, folder: str = "") -> dict[str, Entry]:
        prefix = self.prefix + (f"{folder}/" if folder else "")
        found = {name: entry for name, entry in self.entries.items() if name.startswith(prefix)}
        return {name.removeprefix(prefix): Entry(entry.file_size, None) for name, entry in found.items()}

    def put(self, key: str, data: bytes) -> None:
        raise InputError(f"{self.where} cannot be written to.")

    create = put

    def delete(self, keys: Iterable[str]) -> None:
        self.put("", b"")


def _split(location: str) -> tuple[str, str]:
    """The folder above a location, and its last name."""
    if "://" not in location:
        path = Path(location).expanduser().absolute()
        return str(path.parent), path.name
    scheme, _, rest = location.rstrip("/").partition("://")
    above, _, name = rest.rpartition("/")
    return (f"{scheme}://{above}", name) if above else (location, "")


def open_folder(location: str | Path, near: Store | None = None) -> Store:
    """An `s3://` location is on the same server as `near`."""
    opener = near.beside if near else open_store
    if zipped := re.fullmatch(r"(.*?\.zip)(?:/(.*))?", str(location).rstrip("/"), re.IGNORECASE):
        above, name = _split(zipped[1])
        if (holder := opener(above)).exists(name):
            return ZipFolder(holder, name, zipped[2] or "")
    return opener(str(location))


def _folder_and_file(location: str, near: Store | None) -> tuple[str, str | None]:
    above, name = _split(location)
    if name and not name.lower().endswith(".zip") and open_folder(above, near).exists(name):
        return above, name
    return location, None


def usual_images(annotations: str, near: Store | None = None) -> str:
    """Where a format keeps its images: in the folder that pairs with that of the labels, or else beside them."""
    parts = (folder := _folder_and_file(annotations, near)[0]).rstrip("/").split("/")
    for index in reversed(range(max(0, len(parts) - 3), len(parts))):
        if parts[index] in IMAGE_FOLDERS:
            paired = "/".join([*parts[:index], IMAGE_FOLDERS[parts[index]], *parts[index + 1 :]])
            if open_folder(paired, near).list():
                return paired
    return folder


class _InputFolder:
    """A folder as a reader sees it: without noisekit's pages and store, and with a note of each file that is read."""

    def __init__(self, folder: Store, files_read: set[Path]) -> None:
        self.folder = folder
        self.files_read = files_read

    def uri(self, key: str = "") -> str:
        return self.folder.uri(key)

    def exists(self, key: str) -> bool:
        return self.folder.exists(key)

    def get(self, key: str) -> bytes:
        if path := self.folder.file_of(key):
            self.files_read.add(path)
        return self.folder.get(key)

    def list(self) -> dict[str, Entry]:
        entries = {key: entry for key, entry in self.folder.list().items() if DEFAULT_STORE not in key.split("/")}
        for listing in [key for key in entries if key.rpartition("/")[2] == LISTING]:
            for name, _ in parse_listing(self.folder.get(listing)):
                entries.pop(listing.removesuffix(LISTING) + name, None)
        return entries

    def is_output(self, key: str) -> bool:
        path = self.folder.path(key)
        return path is not None and key.lower().endswith(".json") and is_signed(path)


def read_labels(
    annotations: str | Path, images: str | Path | None = None, chosen: Format | None = None, near: Store | None = None
) -> CocoFile:
    """Annotations in any format that noisekit reads, from a file or a folder."""
    location, file = _folder_and_file(str(annotations), near)
    folder = open_folder(location, near)
    if file is None and not folder.list():
        raise InputError(f"{annotations}: there is no such file, and no folder of that name with files in it.")
    if file:
        require_size(folder.size(file), annotations)
    parent = _split(location)[0]
    files_read: set[Path] = set()
    labels = _InputFolder(folder, files_read)
    source = Source(
        labels,
        file,
        images=lambda: _InputFolder(open_folder(images or usual_images(str(annotations), near), near), files_read),
        above=lambda: [_InputFolder(open_folder(each, near), files_read) for each in (parent, _split(parent)[0])],
        is_output=labels.is_output,
    )
    read = read_annotations(source, chosen)
    return replace(read, read_from=frozenset(files_read))


def image_paths(images: str | Path, labels: Annotations) -> list[Path]:
    """The files on this machine that hold the labels' images."""
    folder = open_folder(images)
    names, _ = image_files.match_files(labels.images, folder.list(), str(images), optional=True)
    return [path for name in names if name and (path := folder.file_of(name))]


class _FolderImage(NamedTuple):
    folder: Store
    name: str
    turn: bool

    def pixels(self) -> NDArray[np.uint8]:
        return image_files.decode_pixels(self.folder.get(self.name), turn=self.turn)


def open_split(labels: Annotations, where: str, images: str | Path, exif: image_files.ExifRule) -> image_files.Split:
    """Labels with their images, each of which is found and checked now, and read where it lies when it is wanted."""
    folder = open_folder(images)

    def picture(image: ImageInfo, name: str) -> _FolderImage:
        stored = image_files.inspect(folder.get(name), folder.uri(name))
        return _FolderImage(folder, name, image_files.needs_turn(image, stored, exif, where))

    if not (files := folder.list()):
        raise InputError(f"{images}: there is no such folder of images, or it is empty.")
    names = image_files.locate(labels.images, files, str(images))
    with ThreadPoolExecutor(THREADS) as pool:
        return image_files.Split(labels, list(pool.map(picture, labels.images, names)))


def open_images(
    labels: Annotations, chosen: Iterable[int], where: str, images: str | Path, exif: image_files.ExifRule
) -> dict[int, image_files.ImageSource]:
    """The same for a few images, by their numbers."""
    keep = np.isin(np.arange(len(labels.images)), list(chosen))
    found = open_split(labels.with_images(keep), where, images, exif).images
    return dict(zip(np.flatnonzero(keep).tolist(), found, strict=True))
