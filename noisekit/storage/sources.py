"""Users' data, wherever it is: in a folder, on S3, or inside a zip file in either."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noisekit.data import ExifRule, Format, image_files
from noisekit.data.annotations import Annotations, ImageInfo
from noisekit.data.coco import CocoFile
from noisekit.data.formats import read_annotations
from noisekit.data.formats.draft import Source
from noisekit.errors import InputError
from noisekit.files import require_size
from noisekit.outputs import LISTING, is_signed, parse_listing
from noisekit.storage.store import DEFAULT_STORE, THREADS, Entry, Store, open_store
from noisekit.storage.zip_folder import ZipFolder

# A folder of labels, and the folder that holds their images in that format's usual layout.
IMAGE_FOLDERS = {"labels": "images", "Annotations": "JPEGImages", "gtFine": "leftImg8bit"}
MAX_LABEL_DEPTH = 3  # such a folder is among the last few of the labels' path, as in gtFine/train/aachen


def _parent_and_name(location: str) -> tuple[str, str]:
    """The folder above a location, and its last name. A bucket is its own parent, and has no name."""
    if "://" not in location:
        path = Path(location).expanduser().absolute()
        return str(path.parent), path.name
    scheme, _, rest = location.rstrip("/").partition("://")
    parent, _, name = rest.rpartition("/")
    if not parent:
        return location, ""
    return f"{scheme}://{parent}", name


def _parent(location: str) -> str:
    parent, _ = _parent_and_name(location)
    return parent


def open_folder(location: str | Path, near: Store | None = None) -> Store:
    """An `s3://` location is on the same server as `near`."""
    endpoint = near.endpoint if near else None
    if zipped := re.fullmatch(r"(?P<archive>.*?\.zip)(?:/(?P<inner>.*))?", str(location).rstrip("/"), re.IGNORECASE):
        parent, name = _parent_and_name(zipped["archive"])
        holder = open_store(parent, endpoint)
        if holder.exists(name):
            return ZipFolder(holder, name, zipped["inner"] or "")
    return open_store(str(location), endpoint)


def _folder_and_file(location: str, near: Store | None) -> tuple[str, str | None]:
    """A file's folder and name, or a folder and None. A zip file counts as a folder."""
    parent, name = _parent_and_name(location)
    if name and not name.lower().endswith(".zip") and open_folder(parent, near).exists(name):
        return parent, name
    return location, None


def usual_images(annotations: str, near: Store | None = None) -> str:
    """Where a format keeps its images: in the folder that pairs with that of the labels, or else beside them."""
    folder, _ = _folder_and_file(annotations, near)
    parts = folder.rstrip("/").split("/")
    last_parts = list(enumerate(parts))[-MAX_LABEL_DEPTH:]
    for index, part in reversed(last_parts):
        if part in IMAGE_FOLDERS:
            paired = "/".join([*parts[:index], IMAGE_FOLDERS[part], *parts[index + 1 :]])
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
        listings = [key for key in entries if key.split("/")[-1] == LISTING]
        for listing in listings:
            prefix = listing.removesuffix(LISTING)
            for name, _ in parse_listing(self.folder.get(listing)):
                entries.pop(prefix + name, None)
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
    files_read: set[Path] = set()

    def image_folder() -> _InputFolder:
        image_location = images or usual_images(str(annotations), near)
        return _InputFolder(open_folder(image_location, near), files_read)

    def folders_above() -> list[_InputFolder]:
        parent = _parent(location)
        return [_InputFolder(open_folder(above, near), files_read) for above in (parent, _parent(parent))]

    label_folder = _InputFolder(folder, files_read)
    source = Source(label_folder, file, images=image_folder, above=folders_above, is_output=label_folder.is_output)
    coco_file = read_annotations(source, chosen)
    return replace(coco_file, read_from=frozenset(files_read))


def image_paths(images: str | Path, labels: Annotations) -> list[Path]:
    """The files on this machine that hold the labels' images."""
    folder = open_folder(images)
    names, _ = image_files.match_files(labels.images, folder.list(), str(images), optional=True)
    paths = [folder.file_of(name) for name in names if name]
    return [path for path in paths if path]


class _FolderImage(NamedTuple):
    folder: Store
    name: str
    turn: bool

    def pixels(self) -> NDArray[np.uint8]:
        return image_files.decode_pixels(self.folder.get(self.name), turn=self.turn)


def open_split(labels: Annotations, where: str, images: str | Path, exif: ExifRule) -> image_files.Split:
    """Labels with their images, each of which is found and checked now, and read where it lies when it is wanted."""
    folder = open_folder(images)

    def check_image(image: ImageInfo, name: str) -> _FolderImage:
        header = image_files.inspect(folder.get(name), folder.uri(name))
        return _FolderImage(folder, name, image_files.needs_turn(image, header, exif, where))

    files = folder.list()
    if not files:
        raise InputError(f"{images}: there is no such folder of images, or it is empty.")
    names = image_files.locate(labels.images, files, str(images))
    with ThreadPoolExecutor(THREADS) as pool:
        return image_files.Split(labels, list(pool.map(check_image, labels.images, names)))


def open_images(
    labels: Annotations, chosen: Iterable[int], where: str, images: str | Path, exif: ExifRule
) -> dict[int, image_files.ImageSource]:
    """The same for a few images, by their numbers."""
    keep = np.isin(np.arange(len(labels.images)), list(chosen))
    split = open_split(labels.with_images(keep), where, images, exif)
    return dict(zip(np.flatnonzero(keep).tolist(), split.images, strict=True))
