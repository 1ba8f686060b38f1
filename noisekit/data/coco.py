"""COCO annotation files, as tools really write them."""

import math
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from noisekit.data.annotations import Annotations, ImageInfo
from noisekit.data.polygons import Bools, Polygons
from noisekit.data.records import Coordinate, Id, RleRecord, Segmentation, decode, id_key, read_rings, read_rle
from noisekit.data.repair import repair
from noisekit.errors import InputError
from noisekit.files import read_input

MAX_PIXELS = 150_000_000
MAX_VERTICES = 200_000  # of one object

Side = Annotated[int, msgspec.Meta(gt=0)]


class _ImageRecord(msgspec.Struct, gc=False):
    id: Id
    width: Side
    height: Side
    file_name: str | None = None
    coco_url: str | None = None  # LVIS v1 names its images only here


class _CategoryRecord(msgspec.Struct):
    id: Id
    name: str | int


class _ObjectRecord(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: list[Coordinate] | None = None
    segmentation: Segmentation = None
    area: float | None = None
    iscrowd: bool | float | None = None


class _Identified(msgspec.Struct, gc=False):
    id: Any = None


@dataclass(frozen=True)
class CocoFile:
    """A file's labels, with what is needed to match results to them and to write the file again."""

    name: str
    labels: Annotations
    repairs: dict[str, int]
    image_index: dict[Id, int]  # by `id_key`
    class_index: dict[Id, int]
    sections: dict[str, msgspec.Raw]
    records: list[msgspec.Raw]
    read_from: frozenset[Path] = frozenset()  # the files on this machine that went into it

    def object_id(self, position: int) -> Any:
        """As the file has it, if it has one."""
        return msgspec.json.decode(self.records[position], type=_Identified).id


def read_coco(path: Path) -> CocoFile:
    return parse_coco(read_input(path), str(path))


def parse_coco(data: bytes, name: str) -> CocoFile:
    if data[:64].lstrip().startswith(b"["):
        raise InputError(f"{name}: this is a list, like a results file. Give a COCO annotation file here.")
    sections = decode(data, dict[str, msgspec.Raw], name)
    for key in ("images", "categories", "annotations"):
        if key not in sections:
            raise InputError(f"{name}: there is no {key!r} list, so this is not a COCO annotation file.")
    repairs: Counter[str] = Counter()
    images, image_index = _read_images(sections["images"], name, repairs)
    classes, class_index = _read_classes(sections["categories"], name, repairs)
    records = decode(sections["annotations"], list[msgspec.Raw], f"{name}: annotations")

    image, label, crowd, rles = [], [], [], np.full(len(records), None)
    boxes, area = array("d"), array("d")

    def objects() -> Iterator[list[list[float]]]:
        for row, raw in enumerate(records):
            where = f"{name}: annotations[{row}]"
            record = decode(raw, _ObjectRecord, where)
            rings: list[list[float]] = []
            try:
                image.append(look_up(image_index, record.image_id, "image_id", "images"))
                label.append(look_up(class_index, record.category_id, "category_id", "categories"))
                boxes.fromlist(read_box(record.bbox))
                if isinstance(record.segmentation, RleRecord):
                    rles[row] = read_rle(record.segmentation, images[image[-1]])
                elif record.segmentation:
                    rings, mends = read_rings(record.segmentation)
                    for mend in mends:
                        repairs[mend] += 1
            except ValueError as error:
                raise InputError(f"{where}: {error}.") from None
            area.append(math.nan if record.area is None else record.area)
            crowd.append(bool(record.iscrowd))
            yield rings

    polygons = Polygons.from_lists(objects())
    if len(heavy := np.flatnonzero(polygons.vertex_counts > MAX_VERTICES)):
        raise InputError(
            f"{name}: annotations[{heavy[0]}] has over {MAX_VERTICES:,} vertices. Simplify it, or write it as RLE."
        )
    labels = Annotations(
        images=images,
        classes=classes,
        image=np.array(image, np.int64),
        label=np.array(label, np.int64),
        boxes=np.frombuffer(boxes).reshape(-1, 4),
        area=np.frombuffer(area),
        crowd=np.array(crowd, bool),
        polygons=polygons,
        rles=rles,
        position=np.arange(len(records)),
    )
    if labels.crowd.sum() > 0.9 * len(labels):
        raise InputError(
            f"{name}: {labels.crowd.sum()} of {len(labels)} objects have iscrowd 1, and crowds are never noised, "
            "learnt or scored. If your tool meant 'this mask is RLE', set iscrowd to 0."
        )
    labels = repair(labels, repairs)
    return CocoFile(name, labels, dict(+repairs), image_index, class_index, sections, records)


def look_up(index: dict[Id, int], value: Id, key: str, among: str) -> int:
    try:
        return index[value] if value in index else index[id_key(value)]
    except KeyError:
        raise ValueError(f"its {key} {value!r} is not among the {among}. Correct it, or remove the item") from None


def read_box(numbers: list[float] | None) -> list[float]:
    if numbers and len(numbers) != 4:
        raise ValueError(f"its bbox has {len(numbers)} numbers. Write it as [x, y, width, height]")
    return numbers or [math.nan] * 4


def class_name(name: object) -> str:
    """Classes are matched by name, so names that look the same are spelt the same."""
    return unicodedata.normalize("NFC", str(name)).strip()


def _read_images(raw: msgspec.Raw, name: str, repairs: Counter[str]) -> tuple[tuple[ImageInfo, ...], dict[Id, int]]:
    by_id: dict[Id, ImageInfo] = {}
    for record in decode(raw, list[_ImageRecord], f"{name}: images"):
        image = ImageInfo(record.file_name or record.coco_url or str(record.id), record.width, record.height)
        if image.width * image.height > MAX_PIXELS:
            raise InputError(f"{name}: {image.file_name!r} has over {MAX_PIXELS:,} pixels. Cut it into tiles.")
        first = by_id.setdefault(id_key(record.id), image)
        if first != image:
            raise InputError(
                f"{name}: {first.file_name!r} and {image.file_name!r} share the image id {record.id!r}, "
                "so their objects cannot be told apart. Give each image its own id."
            )
        repairs["images listed twice, merged"] += first is not image
    # In order of id, as in pycocotools, where that order breaks ties between scores.
    keys = sorted(by_id, key=lambda key: (isinstance(key, str), key))
    return tuple(by_id[key] for key in keys), {key: index for index, key in enumerate(keys)}


def _read_classes(raw: msgspec.Raw, name: str, repairs: Counter[str]) -> tuple[tuple[str, ...], dict[Id, int]]:
    numbers: dict[str, int] = {}
    index: dict[Id, int] = {}
    for record in decode(raw, list[_CategoryRecord], f"{name}: categories"):
        text = class_name(record.name)
        repairs["categories that repeat a name, merged"] += text in numbers
        number = numbers.setdefault(text, len(numbers))
        if (first := index.setdefault(id_key(record.id), number)) != number:
            raise InputError(
                f"{name}: {list(numbers)[first]!r} and {text!r} share the category id {record.id!r}. "
                "Give each category its own id."
            )
    return tuple(numbers), index


def encode_coco(labels: Annotations, **sections: object) -> bytes:
    """A clean COCO file. Images, categories and objects are numbered from 1, in their order."""
    objects: list[msgspec.Raw] = []
    for chunk in labels.chunks():
        columns = np.column_stack([chunk.image + 1, chunk.label + 1, chunk.crowd]).tolist()
        for (image, label, crowd), shape in zip(columns, shapes_of(chunk), strict=True):
            record = {"id": len(objects) + 1, "image_id": image, "category_id": label, "iscrowd": crowd}
            objects.append(msgspec.Raw(msgspec.json.encode(record | shape)))
    return msgspec.json.encode({"info": {}, **sections, **numbered(labels), "annotations": objects})


def numbered(labels: Annotations) -> dict[str, list[dict[str, Any]]]:
    return {
        "images": [{"id": number, **vars(image)} for number, image in enumerate(labels.images, 1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(labels.classes, 1)],
    }


def shapes_of(labels: Annotations) -> Iterator[dict[str, Any]]:
    for box, area, mask in zip(labels.boxes.tolist(), labels.area.tolist(), labels.segmentations(), strict=True):
        yield {"bbox": box, "area": area, "segmentation": mask}


Field = Literal["bbox", "segmentation", "category_id"]


class Edit(NamedTuple):
    """Some objects of a file, and what has become of them. Those that `after` lacks are to go."""

    before: Annotations
    after: Annotations
    fields: tuple[Field, ...]  # `area` follows the mask, or the box of an object without one


def rewrite_coco(source: CocoFile, edits: Iterable[Edit], write: Callable[[Any], object]) -> None:
    """Write `source` again with `edits`, which come in the file's order. All else stays as it was."""
    others = {key: raw for key, raw in source.sections.items() if key != "annotations"}
    write(msgspec.json.encode(others)[:-1] + b',"annotations":[')
    for number, record in enumerate(_rewritten(source, edits)):
        write(b",\n" if number else b"\n")
        write(record)
    write(b"\n]}\n")


def _rewritten(source: CocoFile, edits: Iterable[Edit]) -> Iterator[bytes | msgspec.Raw]:
    fields, done = msgspec.json.Decoder(dict[str, msgspec.Raw]), 0
    categories = reversed(msgspec.json.decode(source.sections["categories"]))
    category_ids = {source.labels.classes[source.class_index[id_key(each["id"])]]: each["id"] for each in categories}
    for edit in edits:
        changes = _changes(edit, category_ids)
        for position in edit.before.position.tolist():
            yield from source.records[done:position]
            if change := changes.get(position):
                yield msgspec.json.encode(fields.decode(source.records[position]) | change)
            done = position + (change != {})
    yield from source.records[done:]


def _changes(edit: Edit, category_ids: dict[str, Id]) -> dict[int, dict[str, Any]]:
    """By position, the new values of each object that stays."""
    before, after, fields = edit
    changes: list[dict[str, Any]] = [{} for _ in range(len(after))]
    boxed, masked = np.full(len(after), "bbox" in fields), after.has_mask & ("segmentation" in fields)
    columns: list[tuple[str, Bools, Callable[[], list[Any]]]] = [
        ("bbox", boxed, after.boxes.tolist),
        ("area", masked | (boxed & ~after.has_mask), after.area.tolist),
        ("segmentation", masked, after.segmentations),
        (
            "category_id",
            after.label != before.label[np.searchsorted(before.position, after.position)],
            lambda: [category_ids[after.classes[label]] for label in after.label],
        ),
    ]
    for key, changed, values in columns:
        for change, value in compress(zip(changes, values(), strict=True), changed.tolist()) if changed.any() else ():
            change[key] = value
    return dict(zip(after.position.tolist(), changes, strict=True))
