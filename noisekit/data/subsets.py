"""Choosing and splitting images by a seed."""

from collections.abc import Sequence

import msgspec
import numpy as np

from noisekit.data.coco import CocoFile, class_name, parse_coco
from noisekit.data.polygons import Ints
from noisekit.data.records import Id, decode, id_key
from noisekit.errors import InputError
from noisekit.files import digest


def ranks(names: Sequence[object], seed: int) -> Ints:
    """A place in a random order for each name. Equal names share one, and other names change no two's order."""
    return np.unique([digest([seed, name]) for name in names], return_inverse=True)[1].astype(np.int64)


class _Keyed(msgspec.Struct, gc=False):
    id: Id
    name: str = ""


class _Link(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    iscrowd: bool = False


class _Sections(msgspec.Struct):
    images: list[msgspec.Raw]
    categories: list[msgspec.Raw]
    annotations: list[msgspec.Raw]


def coco_subset(data: bytes, name: str, classes: Sequence[str], most: int | None = None, seed: int = 0) -> CocoFile:
    """Up to `most` of the images that hold one of `classes`, with only those objects, and no crowds.

    Only the chosen objects' geometry is parsed, which for train2017 is under a tenth of the file.
    """
    sections = decode(data, _Sections, name)
    categories = {raw: decode(raw, _Keyed, f"{name}: categories") for raw in map(bytes, sections.categories)}
    wanted = {raw: id_key(each.id) for raw, each in categories.items() if class_name(each.name) in classes}
    if lacking := set(classes) - {class_name(categories[raw].name) for raw in wanted}:
        raise InputError(f"{name} has no category {min(lacking)!r}. Use the official instances file.")
    by_image: dict[Id, list[msgspec.Raw]] = {}
    category_ids, where = set(wanted.values()), f"{name}: annotations"
    for raw in sections.annotations:
        link = decode(raw, _Link, where)
        if not link.iscrowd and id_key(link.category_id) in category_ids:
            by_image.setdefault(id_key(link.image_id), []).append(raw)
    chosen = {
        key for key, rank in zip(by_image, ranks(list(by_image), seed), strict=True) if most is None or rank < most
    }
    subset = _Sections(
        [raw for raw in sections.images if id_key(decode(raw, _Keyed, f"{name}: images").id) in chosen],
        list(map(msgspec.Raw, wanted)),
        [raw for key, objects in by_image.items() if key in chosen for raw in objects],
    )
    return parse_coco(msgspec.json.encode(subset), name)
