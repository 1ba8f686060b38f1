"""Writing COCO annotation files: afresh from labels, or as a file that was read, with some objects edited."""

from collections.abc import Callable, Iterable, Iterator
from itertools import compress
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from noisekit.data import lvis
from noisekit.data.annotations import Annotations
from noisekit.data.coco_reading import CocoFile
from noisekit.data.polygons import Bools
from noisekit.data.records import Id, Record, decode, id_key

Field = Literal["bbox", "segmentation", "category_id"]

RAW_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])  # a record's values stay as they were spelt


def encode_coco(labels: Annotations, **sections: object) -> bytes:
    """A clean COCO file. Images, categories and objects are numbered from 1, in their order."""
    objects: list[msgspec.Raw] = []
    for chunk in labels.chunks():
        rows = np.column_stack([chunk.image + 1, chunk.label + 1, chunk.crowd]).tolist()
        for (image_id, category_id, crowd), geometry in zip(rows, geometry_fields(chunk), strict=True):
            record = {"id": len(objects) + 1, "image_id": image_id, "category_id": category_id, "iscrowd": crowd}
            objects.append(msgspec.Raw(msgspec.json.encode(record | geometry)))
    return msgspec.json.encode({"info": {}, **sections, **numbered(labels), "annotations": objects})


def numbered(labels: Annotations) -> dict[str, list[Record]]:
    """A file's `images` and `categories`, with ids from 1."""
    id_by_class = {name: number for number, name in enumerate(labels.classes, 1)}
    images = [
        {"id": number, **image.record(), **lvis.image_fields(image, id_by_class)}
        for number, image in enumerate(labels.images, 1)
    ]
    categories = [
        {"id": number, "name": name, **lvis.category_fields(labels, name)} for name, number in id_by_class.items()
    ]
    return {"images": images, "categories": categories}


def geometry_fields(labels: Annotations) -> Iterator[Record]:
    """Each object's `bbox`, `area` and `segmentation`."""
    for box, area, mask in zip(labels.boxes.tolist(), labels.area.tolist(), labels.segmentations(), strict=True):
        yield {"bbox": box, "area": area, "segmentation": mask}


class Edit(NamedTuple):
    """Some objects of a file, and what has become of them. Those that `after` lacks are to go."""

    before: Annotations
    after: Annotations
    fields: tuple[Field, ...]  # `area` follows the mask, or the box of an object without one


def rewrite_coco(source: CocoFile, edits: Iterable[Edit], write: Callable[[Any], object]) -> None:
    """Write `source` again with `edits`, which come in the file's order. All else stays as it was."""
    other_sections = {key: raw for key, raw in source.sections.items() if key != "annotations"}
    write(msgspec.json.encode(other_sections).removesuffix(b"}") + b',"annotations":[')
    separator = b"\n"
    for record in _edited_records(source, edits):
        write(separator)
        write(record)
        separator = b",\n"
    write(b"\n]}\n")


def _edited_records(source: CocoFile, edits: Iterable[Edit]) -> Iterator[bytes | msgspec.Raw]:
    category_ids = _category_ids(source)
    copy_from = 0  # the first record that has been neither written nor dropped
    for edit in edits:
        changes = _changes(edit, category_ids)
        for position in edit.before.position.tolist():
            change = changes.get(position)  # None if the object is to go
            if change == {}:
                continue  # it is copied with the records around it
            yield from source.records[copy_from:position]
            if change is not None:
                yield msgspec.json.encode(RAW_FIELDS.decode(source.records[position]) | change)
            copy_from = position + 1
    yield from source.records[copy_from:]


def _category_ids(source: CocoFile) -> dict[str, Id]:
    """By a class's name, the first id that the file gives it."""
    ids: dict[str, Id] = {}
    for category in decode(source.sections["categories"], list[Record], source.name):
        label = source.class_index[id_key(category["id"])]
        ids.setdefault(source.labels.classes[label], category["id"])
    return ids


def _changes(edit: Edit, category_ids: dict[str, Id]) -> dict[int, Record]:
    """By position, the new values of each object that stays."""
    before, after, fields = edit
    new_box = np.full(len(after), "bbox" in fields)
    new_mask = after.has_mask & ("segmentation" in fields)
    new_area = new_mask | (new_box & ~after.has_mask)
    new_class = after.label != before.label[np.searchsorted(before.position, after.position)]
    changes: list[Record] = [{} for _ in range(len(after))]

    def set_field(key: str, changed: Bools, values: list[Any]) -> None:
        for change, value in compress(zip(changes, values, strict=True), changed.tolist()):
            change[key] = value

    if new_box.any():
        set_field("bbox", new_box, after.boxes.tolist())
    if new_area.any():
        set_field("area", new_area, after.area.tolist())
    if new_mask.any():
        set_field("segmentation", new_mask, after.segmentations())
    if new_class.any():
        set_field("category_id", new_class, [category_ids[after.classes[label]] for label in after.label])
    return dict(zip(after.position.tolist(), changes, strict=True))
