"""What file names and image records say about where an image came from."""

import re
from pathlib import PureWindowsPath
from typing import Any

import msgspec

from noisekit.data.coco import CocoFile
from noisekit.data.records import id_key
from noisekit.datasets.schema import GroupBy
from noisekit.errors import InputError, suggestion

_ROBOFLOW = re.compile(r"(.+)\.rf\.[0-9A-Za-z]{16,}\.\w+")


def source_name(file_name: str) -> str | None:
    """Roboflow calls each copy that it makes of photo.jpg photo_jpg.rf.<hash>.jpg."""
    match = _ROBOFLOW.fullmatch(PureWindowsPath(file_name).name)
    return match[1] if match else None


def group_names(file: CocoFile, group_by: GroupBy) -> list[str | None]:
    """The user's group of each image, where it has one."""
    if group_by.name:
        return _by_pattern(file, re.compile(group_by.name))
    return _by_key(file, group_by.key or "")


def _by_pattern(file: CocoFile, pattern: re.Pattern[str]) -> list[str | None]:
    names: list[str | None] = []
    for image in file.labels.images:
        match = pattern.search(image.file_name.replace("\\", "/"))
        names.append(repr(match.groups() or match[0]) if match else None)
    if file.labels.images and not any(names):
        raise InputError(
            f"dataset.group_by.name: {pattern.pattern} matches no file name in {file.name}, "
            f"such as {file.labels.images[0].file_name!r}. Give a regular expression for the part that a group shares."
        )
    return names


def _by_key(file: CocoFile, key: str) -> list[str | None]:
    records = msgspec.json.decode(file.sections["images"], type=list[dict[str, Any]])
    names: list[str | None] = [None] * len(file.labels.images)
    for record in records:
        if record.get(key) not in (None, ""):
            names[file.image_index[id_key(record["id"])]] = str(record[key])
    if records and not any(names):
        raise InputError(f"dataset.group_by.key: no image in {file.name} has {key!r}. {suggestion(key, records[0])}")
    return names
