"""Telling the formats that are JSON apart, by their keys and without parsing; and COCO as a reader like the rest."""

from noisekit.data import Format
from noisekit.data.coco_reading import CocoFile, parse_coco
from noisekit.data.formats.draft import Source
from noisekit.errors import InputError


def format_of(data: bytes) -> Format:
    if b'"annotations"' in data and b'"images"' in data:
        return "coco"
    if b'"shapes"' in data:
        return "labelme"
    if b'"imgWidth"' in data:
        return "cityscapes"
    return "coco"  # whose reader says what is missing


def is_coco(data: bytes) -> bool:
    return b'"annotations"' in data and format_of(data) == "coco"


def is_labelme(data: bytes) -> bool:
    return format_of(data) == "labelme"


def may_be_cityscapes(data: bytes) -> bool:
    """Its files' ending is nearly proof, so a damaged one is still left to its reader, which says what is wrong."""
    return not is_coco(data) and not is_labelme(data)


def read_coco(source: Source, names: list[str]) -> CocoFile:
    name, *others = names
    if others:
        raise InputError(f"{source.uri} holds several JSON files, such as {name} and {others[0]}. Name one.")
    return parse_coco(source.read(name), source.labels.uri(name))
