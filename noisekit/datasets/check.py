"""What an annotation file holds, what was repaired, and what is wrong. Planning a sweep makes the same checks."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from noisekit.data import ExifRule, checks, image_files
from noisekit.data.annotations import SIZES, ImageInfo
from noisekit.data.coco import CocoFile
from noisekit.errors import InputError
from noisekit.storage.sources import open_folder
from noisekit.storage.store import THREADS


class Checked(msgspec.Struct, frozen=True):
    images: int
    images_without_objects: int
    images_checked: bool
    objects: int  # crowds among them
    crowds: int
    polygons: int
    rles: int
    classes: dict[str, dict[str, int]]  # those with objects: small, medium, large
    repairs: dict[str, int]
    warnings: list[str]
    errors: list[str]  # each would stop a sweep


def check(file: CocoFile, images: str | Path | None, exif: ExifRule) -> Checked:
    labels = file.labels
    counts = {name: sizes for name, sizes in checks.size_counts(labels).items() if any(sizes)}
    warnings = [f"{what}: {count}" for what, count in checks.oddities(labels).items()]
    warnings += checks.rare_classes(labels.with_classes(list(counts)))
    errors = []
    if not counts:
        errors.append(f"{file.name}: there are no usable objects.")
    if images is not None:
        errors += _image_errors(file, images, exif)
    return Checked(
        images=len(labels.images),
        images_without_objects=len(labels.images) - len(set(labels.image.tolist())),
        images_checked=images is not None,
        objects=len(labels),
        crowds=int(labels.crowd.sum()),
        polygons=int((labels.polygons.ring_counts > 0).sum()),
        rles=len(labels.rle_rows),
        classes={name: dict(zip(SIZES, sizes, strict=True)) for name, sizes in counts.items()},
        repairs=file.repairs,
        warnings=warnings,
        errors=errors,
    )


def _image_errors(file: CocoFile, location: str | Path, exif: ExifRule) -> list[str]:
    folder = open_folder(location)
    names, errors = image_files.match_files(file.labels.images, folder.list(), str(location))

    def error_of(image: ImageInfo, name: str | None) -> str | None:
        if not name:  # `errors` tells of it already
            return None
        try:
            header = image_files.inspect(folder.get(name), folder.uri(name))
            image_files.needs_turn(image, header, exif, file.name)
        except InputError as error:
            return str(error)
        return None

    with ThreadPoolExecutor(THREADS) as pool:
        errors += [error for error in pool.map(error_of, file.labels.images, names) if error]
    return errors
