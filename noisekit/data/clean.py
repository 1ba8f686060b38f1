"""An annotation file written again as every COCO tool expects it, with all that it held."""

from collections.abc import Iterable
from typing import Any

import msgspec

from noisekit.data import lvis
from noisekit.data.coco_reading import CocoFile
from noisekit.data.coco_writing import RAW_FIELDS, geometry_fields
from noisekit.data.records import Id, Record, decode, id_key

ID_LIMIT = 2**53  # from here on, a tool that reads numbers as doubles confuses ids


def clean_coco(file: CocoFile) -> bytes:
    categories = _categories(file)
    images = _images(file, {category["name"]: category["id"] for category in categories})
    objects = _objects(file, [image["id"] for image in images], [category["id"] for category in categories])
    sections = {"images": images, "categories": categories, "annotations": objects}
    return msgspec.json.encode({"info": {}, "licenses": [], **file.sections, **sections}) + b"\n"


def _images(file: CocoFile, id_by_class: dict[str, int]) -> list[Record]:
    records = _first_records(file, "images", file.image_index)
    ids = _clean_ids((record["id"] for record in records), lowest=0)
    for record, image_id, image in zip(records, ids, file.labels.images, strict=True):
        record |= image.record() | lvis.image_fields(image, id_by_class)
        record |= {"id": image_id, "file_name": image.file_name.replace("\\", "/")}
    return records


def _categories(file: CocoFile) -> list[Record]:
    records = _first_records(file, "categories", file.class_index)
    ids = _clean_ids((record["id"] for record in records), lowest=0)
    for record, category_id, name in zip(records, ids, file.labels.classes, strict=True):
        record |= {"id": category_id, "name": name}
    return records


def _objects(file: CocoFile, image_ids: list[int], category_ids: list[int]) -> list[msgspec.Raw]:
    old_ids = map(file.object_id, file.labels.position.tolist())
    ids = iter(_clean_ids(old_ids, lowest=1))  # pycocotools never matches an id of 0
    objects = []
    for chunk in file.labels.chunks():
        columns = [column.tolist() for column in (chunk.position, chunk.image, chunk.label, chunk.crowd)]
        for position, image, label, crowd, geometry in zip(*columns, geometry_fields(chunk), strict=True):
            original = RAW_FIELDS.decode(file.records[position])
            cleaned = {
                "id": next(ids),
                "image_id": image_ids[image],
                "category_id": category_ids[label],
                "iscrowd": int(crowd),
            }
            objects.append(msgspec.Raw(msgspec.json.encode(original | cleaned | geometry)))
    return objects


def _first_records(file: CocoFile, section: str, index: dict[Id, int]) -> list[Record]:
    """For each image or class, the first record that describes it."""
    first: dict[int, Record] = {}
    for record in decode(file.sections[section], list[Record], file.name):
        first.setdefault(index[id_key(record["id"])], record)
    return [first[number] for number in range(len(first))]


def _clean_ids(old_ids: Iterable[Any], lowest: int) -> list[int]:
    """The old ids if they will do, since results files refer to them, or else new ones from 1."""
    keys = [id_key(value) if isinstance(value, int | float | str) else None for value in old_ids]
    numbers = [key for key in keys if isinstance(key, int | float)]
    usable = [int(number) for number in numbers if number == int(number) and lowest <= number < ID_LIMIT]
    if len(set(usable)) == len(keys):
        return usable
    return list(range(1, len(keys) + 1))
