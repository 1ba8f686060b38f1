"""An annotation file written again as every COCO tool expects it, with all that it held."""

from collections.abc import Iterable
from typing import Any

import msgspec

from noisekit.data.coco import CocoFile, shapes_of
from noisekit.data.records import id_key

Record = dict[str, Any]


def _ids(old: Iterable[Any], lowest: int) -> list[int]:
    """The old ids if they will do, since results files refer to them, or else new ones from 1."""
    keys = [id_key(value) if isinstance(value, int | float | str) else None for value in old]
    whole = [int(key) for key in keys if isinstance(key, int | float) and key == int(key) and lowest <= key < 2**53]
    return whole if len(set(whole)) == len(keys) else list(range(1, len(keys) + 1))


def _first_records(raw: msgspec.Raw, index: dict[Any, int]) -> list[Record]:
    """For each image or class, the first record that describes it."""
    found: dict[int, Record] = {}
    for record in msgspec.json.decode(raw):
        found.setdefault(index[id_key(record["id"])], record)
    return [found[number] for number in range(len(found))]


def clean_coco(file: CocoFile) -> bytes:
    labels = file.labels
    images = _first_records(file.sections["images"], file.image_index)
    image_ids = _ids((record["id"] for record in images), 0)
    for record, number, image in zip(images, image_ids, labels.images, strict=True):
        record |= vars(image) | {"id": number, "file_name": image.file_name.replace("\\", "/")}
    classes = _first_records(file.sections["categories"], file.class_index)
    class_ids = _ids((record["id"] for record in classes), 0)
    for record, number, name in zip(classes, class_ids, labels.classes, strict=True):
        record |= {"id": number, "name": name}

    fields = msgspec.json.Decoder(dict[str, msgspec.Raw])
    old_ids = map(file.object_id, labels.position.tolist())
    ids, objects = iter(_ids(old_ids, 1)), []  # pycocotools never matches an id of 0
    for chunk in labels.chunks():
        columns = (column.tolist() for column in (chunk.position, chunk.image, chunk.label, chunk.crowd))
        for position, image, label, crowd, shape in zip(*columns, shapes_of(chunk), strict=True):
            own = {
                "id": next(ids),
                "image_id": image_ids[image],
                "category_id": class_ids[label],
                "iscrowd": int(crowd),
            }
            objects.append(msgspec.Raw(msgspec.json.encode(fields.decode(file.records[position]) | own | shape)))
    sections = {"images": images, "categories": classes, "annotations": objects}
    return msgspec.json.encode({"info": {}, "licenses": [], **file.sections, **sections}) + b"\n"
