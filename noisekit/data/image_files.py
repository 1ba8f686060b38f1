"""Image files: finding the one that a label names, checking it, and reading its pixels."""

import io
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Protocol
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

    def with_images(self, keep: Bools) -> "Split":
        return Split(self.labels.with_images(keep), list(compress(self.images, keep)))


def decode_pixels(data: bytes, *, turn: bool) -> NDArray[np.uint8]:
    """(H, W, 3) RGB, whatever the file's mode."""
    image: PIL.Image.Image = PIL.Image.open(io.BytesIO(data), formats=FORMATS)
    if turn:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        # Deep images seldom fill their type's range, and Pillow would clip them at 255.
        grey = np.nan_to_num(np.asarray(image, np.float32))
        image = PIL.Image.fromarray(((grey - grey.min()) * (255 / (np.ptp(grey) or 1))).round().astype(np.uint8))
    return np.asarray(image.convert("RGB"))


def inspect(data: bytes, name: str, *, whole: bool = True) -> tuple[int, int, int]:
    """The stored width, height and EXIF orientation of an image file, which must decode, if `whole` to its end."""
    try:
        with PIL.Image.open(io.BytesIO(data), formats=FORMATS) as image:
            (width, height), orientation = image.size, image.getexif().get(ExifTags.Base.Orientation, 1)
            if whole:
                image.draft(None, (1, 1))  # a JPEG is then read whole, but decoded small
                image.load()
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        cause = "unknown format" if isinstance(error, PIL.UnidentifiedImageError) else error
        raise InputError(f"{name}: cannot decode this image ({cause}). Replace it, or remove its entry.") from None
    return width, height, orientation if orientation in range(1, 9) else 1


def upright_size(data: bytes, name: str) -> tuple[int, int]:
    """Width and height as a viewer shows the image."""
    width, height, orientation = inspect(data, name, whole=False)
    return (height, width) if orientation > 4 else (width, height)


def needs_turn(image: ImageInfo, stored: tuple[int, int, int], rule: ExifRule, where: str) -> bool:
    """Whether labels were drawn after the EXIF rotation: under `auto`, the size that they state decides."""
    width, height, orientation = stored
    sizes = {False: (width, height)}
    if orientation != 1:
        sizes[True] = (height, width) if orientation > 4 else (width, height)
        if rule != "auto":
            del sizes[rule == "ignore"]
    fitting = [turn for turn, size in sizes.items() if size == (image.width, image.height)]
    if not fitting:
        actual = "x".join(map(str, next(iter(sizes.values()))))
        raise InputError(
            f"{where}: {image.file_name!r} is listed as {image.width}x{image.height}, but the file is {actual}. "
            "Use the images that were labelled, or export the labels at this size."
        )
    if len(fitting) > 1:
        raise InputError(
            f"{where}: {image.file_name!r} has an EXIF rotation that keeps its size, so it is unclear which way up "
            "it was labelled. Set dataset.exif, or --exif, to 'apply' if your tool showed it upright, else to 'ignore'."
        )
    return fitting[0]


def _parts(name: str) -> tuple[str, ...]:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def locate(images: Sequence[ImageInfo], files: Iterable[str], folder: str) -> list[str]:
    found, errors = match_files(images, files, folder)
    if errors:
        raise InputError(errors[0])
    return list(filter(None, found))


def match_files(
    images: Sequence[ImageInfo], files: Iterable[str], folder: str, *, optional: bool = False
) -> tuple[list[str | None], list[str]]:
    """Which of the `files` under a folder each image names, and the errors. Nothing outside them can be meant.

    A name may have more or fewer leading folders than the file; the longest shared ending wins. An `optional`
    image may be missing.
    """
    by_base = defaultdict(list)
    for file in files:
        parts = _parts(file)
        by_base[parts[-1:]].append((parts, file))

    def matches(name: str) -> list[str]:
        wanted, ranked = _parts(name), defaultdict(list)
        for parts, file in by_base.get(wanted[-1:], ()):
            shared = min(len(parts), len(wanted))
            if parts[-shared:] == wanted[-shared:]:
                ranked[shared, -len(parts) if shared == len(parts) else -np.inf].append(file)
        return ranked[max(ranked)] if ranked else []

    found = [matches(image.file_name) or matches(unquote(image.file_name)) for image in images]
    errors = []
    if missing := [image.file_name for image, files in zip(images, found, strict=True) if not (files or optional)]:
        errors.append(
            f"{folder}: {len(missing)} of {len(images)} images are missing, such as {missing[0]!r}. "
            "Point `images` at the folder that holds them, or remove their entries."
        )
    named_by: dict[str, str] = {}
    for image, (file, *others) in ((image, files) for image, files in zip(images, found, strict=True) if files):
        if others:
            errors.append(f"{folder}: {image.file_name!r} may be {file!r} or {others[0]!r}. Give its folder too.")
        elif _parts(first := named_by.setdefault(file, image.file_name)) != _parts(image.file_name):
            errors.append(
                f"{folder}: {first!r} and {image.file_name!r} both lead to {file!r}. "
                "Point `images` at the folder above theirs."
            )
    return [files[0] if len(files) == 1 else None for files in found], errors
