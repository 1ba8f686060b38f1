"""Image files: finding the one that a label names, checking it, and reading its pixels."""

import io
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import unquote

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from PIL import ExifTags, ImageOps

from noisekit.data import ExifRule
from noisekit.data.annotations import Annotations, ImageInfo
from noisekit.data.polygons import Bools
from noisekit.errors import InputError

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".ppm", ".pgm", ".jp2")
FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "PPM", "JPEG2000")

# EXIF's orientations
ORIENTATIONS = range(1, 9)
UPRIGHT = 1
SIDEWAYS = range(5, 9)  # a viewer swaps the width and the height


class Header(NamedTuple):
    """An image's size as its file stores it, and its EXIF orientation."""

    width: int
    height: int
    orientation: int

    @property
    def stored_size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def upright_size(self) -> tuple[int, int]:
        """Width and height as a viewer shows the image."""
        if self.orientation in SIDEWAYS:
            return self.height, self.width
        return self.width, self.height


class ImageSource(Protocol):
    def pixels(self) -> NDArray[np.uint8]: ...


@dataclass(frozen=True)
class PackedImage:
    """An image file inside a larger local file."""

    path: Path
    offset: int
    length: int
    turn: bool = False  # whether its labels were drawn after its EXIF rotation

    def pixels(self) -> NDArray[np.uint8]:
        with self.path.open("rb") as file:
            file.seek(self.offset)
            return decode_pixels(file.read(self.length), turn=self.turn)


@dataclass(frozen=True)
class Split:
    """Labels, and the pixels of each of their images."""

    labels: Annotations
    images: Sequence[ImageSource]

    def with_images(self, keep: Bools) -> Split:
        return Split(self.labels.with_images(keep), list(compress(self.images, keep)))

    def thinned(self, most: int) -> Split:
        """Evenly, and always to the same images."""
        stride = -(-len(self.images) // most)
        return self.with_images(np.arange(len(self.images)) % stride == 0)


def decode_pixels(data: bytes, *, turn: bool) -> NDArray[np.uint8]:
    """(H, W, 3) RGB, whatever the file's mode."""
    image: PIL.Image.Image = PIL.Image.open(io.BytesIO(data), formats=FORMATS)
    if turn:
        image = ImageOps.exif_transpose(image)
    return np.asarray(_as_rgb(image))


def decode_small(data: bytes, side: int) -> PIL.Image.Image:
    """Whichever way up it is stored. A JPEG is decoded in grey, and only to about `side` px, which is much faster."""
    image = PIL.Image.open(io.BytesIO(data), formats=FORMATS)
    image.draft("L", (side, side))
    return _as_rgb(image)


def _as_rgb(image: PIL.Image.Image) -> PIL.Image.Image:
    if image.mode.startswith(("I", "F")):
        # Deep images seldom fill their type's range, and Pillow would clip them at 255.
        grey = np.nan_to_num(np.asarray(image, np.float32))
        scale = 255 / (np.ptp(grey) or 1)
        stretched = (grey - grey.min()) * scale
        image = PIL.Image.fromarray(stretched.round().astype(np.uint8))
    return image.convert("RGB")


def inspect(data: bytes, name: str, *, whole: bool = True) -> Header:
    """The header of an image file, which must decode, if `whole` to its end."""
    try:
        with PIL.Image.open(io.BytesIO(data), formats=FORMATS) as image:
            width, height = image.size
            orientation = image.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
            if whole:
                image.draft(None, (1, 1))  # a JPEG is then read whole, but decoded small
                image.load()
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        cause = "unknown format" if isinstance(error, PIL.UnidentifiedImageError) else error
        raise InputError(f"{name}: cannot decode this image ({cause}). Replace it, or remove its entry.") from None
    if orientation not in ORIENTATIONS:
        orientation = UPRIGHT
    return Header(width, height, orientation)


def upright_size(data: bytes, name: str) -> tuple[int, int]:
    """Width and height as a viewer shows the image."""
    return inspect(data, name, whole=False).upright_size


def needs_turn(image: ImageInfo, header: Header, rule: ExifRule, where: str) -> bool:
    """Whether labels were drawn after the EXIF rotation: under `auto`, the size that they state decides."""
    may_be_turned = header.orientation != UPRIGHT and rule != "ignore"
    must_be_turned = header.orientation != UPRIGHT and rule == "apply"
    listed_size = (image.width, image.height)
    fits_as_stored = not must_be_turned and listed_size == header.stored_size
    fits_turned = may_be_turned and listed_size == header.upright_size
    if not (fits_as_stored or fits_turned):
        width, height = header.upright_size if must_be_turned else header.stored_size
        actual = f"{width}x{height}"
        raise InputError(
            f"{where}: {image.file_name!r} is listed as {image.width}x{image.height}, but the file is {actual}. "
            "Use the images that were labelled, or export the labels at this size."
        )
    if fits_as_stored and fits_turned:
        raise InputError(
            f"{where}: {image.file_name!r} has an EXIF rotation that keeps its size, so it is unclear which way up "
            "it was labelled. Set dataset.exif, or --exif, to 'apply' if your tool showed it upright, else to 'ignore'."
        )
    return fits_turned


def locate(images: Sequence[ImageInfo], files: Iterable[str], folder: str) -> list[str]:
    """The file of each image, all of which must be there."""
    matched, errors = match_files(images, files, folder)
    if errors:
        raise InputError(errors[0])
    return [file for file in matched if file]


def match_files(
    images: Sequence[ImageInfo], files: Iterable[str], folder: str, *, optional: bool = False
) -> tuple[list[str | None], list[str]]:
    """Which of the `files` under a folder each image names, and the errors. Nothing outside them can be meant.

    A name may have more or fewer leading folders than the file; the longest shared ending wins. An `optional`
    image may be missing.
    """
    index = _FileIndex(files)
    names = [image.file_name for image in images]
    matches = [index.best_matches(name) or index.best_matches(unquote(name)) for name in names]
    missing = [name for name, candidates in zip(names, matches, strict=True) if not candidates]
    errors = []
    if missing and not optional:
        errors.append(
            f"{folder}: {len(missing)} of {len(images)} images are missing, such as {missing[0]!r}. "
            "Point `images` at the folder that holds them, or remove their entries."
        )
    errors += _ambiguities(names, matches, folder)
    matched = [candidates[0] if len(candidates) == 1 else None for candidates in matches]
    return matched, errors


def _path_parts(name: str) -> tuple[str, ...]:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


class _FileIndex:
    """A folder's files, to be found by the endings of their paths."""

    def __init__(self, files: Iterable[str]) -> None:
        self.by_base_name: dict[tuple[str, ...], list[tuple[tuple[str, ...], str]]] = defaultdict(list)
        for file in files:
            parts = _path_parts(file)
            self.by_base_name[parts[-1:]].append((parts, file))

    def best_matches(self, name: str) -> list[str]:
        """The files that share the longest ending with a name. Of those, one whose whole path is shared wins."""
        wanted = _path_parts(name)
        by_rank = defaultdict(list)
        for parts, file in self.by_base_name.get(wanted[-1:], ()):
            shared = min(len(parts), len(wanted))
            if parts[-shared:] == wanted[-shared:]:
                is_whole_path = shared == len(parts)
                rank = (shared, is_whole_path)
                by_rank[rank].append(file)
        return by_rank[max(by_rank)] if by_rank else []


def _ambiguities(names: list[str], matches: list[list[str]], folder: str) -> list[str]:
    """An error for each name that fits several files, or a file that another name has led to."""
    errors = []
    first_names: dict[str, str] = {}  # by file
    for name, candidates in zip(names, matches, strict=True):
        if not candidates:
            continue
        file, *others = candidates
        if others:
            errors.append(f"{folder}: {name!r} may be {file!r} or {others[0]!r}. Give its folder too.")
            continue
        first = first_names.setdefault(file, name)
        if _path_parts(first) != _path_parts(name):
            errors.append(
                f"{folder}: {first!r} and {name!r} both lead to {file!r}. Point `images` at the folder above theirs."
            )
    return errors
