"""Choosing and splitting images by a seed."""

from collections.abc import Sequence

import msgspec
import numpy as np

from noisekit.data.coco_reading import CocoFile, class_name, parse_coco
from noisekit.data.polygons import Ints
from noisekit.data.records import Id, decode, id_key
from noisekit.errors import InputError
from noisekit.files import digest


def ranks(image_keys: Sequence[object], seed: int) -> Ints:
    """Each image's place in a random order, drawn from its key: a name, an id or a hash.

    Images with equal keys share a place, and the order of two images does not depend on the others.
    """
    draws = [digest([seed, key]) for key in image_keys]
    _, image_ranks = np.unique(draws, return_inverse=True)
    return image_ranks.astype(np.int64)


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
    categories = _wanted_categories(sections, name, classes)
    objects_by_image = _objects_by_image(sections, name, set(categories.values()))
    image_ids = list(objects_by_image)
    if most is not None:
        image_ranks = ranks(image_ids, seed)
        image_ids = [image_id for image_id, rank in zip(image_ids, image_ranks, strict=True) if rank < most]
    chosen = set(image_ids)
    subset = _Sections(
        images=[raw for raw in sections.images if id_key(decode(raw, _Keyed, f"{name}: images").id) in chosen],
        categories=[msgspec.Raw(raw) for raw in categories],
        annotations=[raw for image_id in image_ids for raw in objects_by_image[image_id]],
    )
    return parse_coco(msgspec.json.encode(subset), name)


def _wanted_categories(sections: _Sections, name: str, classes: Sequence[str]) -> dict[bytes, Id]:
    """The JSON of each category that is one of `classes`, and its id."""
    wanted = {}
    lacking = set(classes)
    for raw in map(bytes, sections.categories):
        category = decode(raw, _Keyed, f"{name}: categories")
        if class_name(category.name) in classes:
            wanted[raw] = id_key(category.id)
            lacking.discard(class_name(category.name))
    if lacking:
        raise InputError(f"{name} has no category {min(lacking)!r}. Use the official instances file.")
    return wanted


def _objects_by_image(sections: _Sections, name: str, category_ids: set[Id]) -> dict[Id, list[msgspec.Raw]]:
    """The objects of some categories, without crowds."""
    by_image: dict[Id, list[msgspec.Raw]] = {}
    where = f"{name}: annotations"
    for raw in sections.annotations:
        link = decode(raw, _Link, where)
        if not link.iscrowd and id_key(link.category_id) in category_ids:
            by_image.setdefault(id_key(link.image_id), []).append(raw)
    return by_image
