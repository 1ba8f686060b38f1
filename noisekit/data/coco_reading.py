"""Reading COCO annotation files, as tools really write them."""

import math
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from noisekit.data import lvis
from noisekit.data.annotations import Annotations, ImageInfo
from noisekit.data.polygons import Polygons
from noisekit.data.records import Coordinate, Id, RleRecord, Segmentation, decode, id_key, read_rings, read_rle
from noisekit.data.repair import repair
from noisekit.errors import InputError
from noisekit.files import read_input

MAX_PIXELS = 150_000_000
MAX_VERTICES = 200_000  # of one object
MAX_CROWD_SHARE = 0.9  # of a file's objects

Side = Annotated[int, msgspec.Meta(gt=0)]


class _ImageRecord(lvis.ImageFields, gc=False):
    id: Id
    width: Side
    height: Side
    file_name: str | None = None
    coco_url: str | None = None  # LVIS v1 names its images only here


class _CategoryRecord(msgspec.Struct):
    id: Id
    name: str | int
    frequency: Any = None  # LVIS's is a letter; other tools put counts here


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
    sections = _read_sections(data, name)
    repairs: Counter[str] = Counter()
    categories = decode(sections["categories"], list[_CategoryRecord], f"{name}: categories")
    classes, class_index = _read_classes(categories, name, repairs)
    class_by_id = {key: classes[label] for key, label in class_index.items()}
    images, image_index = _read_images(sections["images"], name, class_by_id, repairs)
    records = decode(sections["annotations"], list[msgspec.Raw], f"{name}: annotations")
    labels = _read_objects(records, name, images, image_index, classes, class_index, repairs)
    _require_few_vertices(labels, name)
    _require_few_crowds(labels, name)
    labels = repair(labels, repairs)
    if labels.is_federated:
        labels = replace(labels, frequencies=_frequencies(categories))
    return CocoFile(name, labels, repairs_made(repairs), image_index, class_index, sections, records)


def repairs_made(repairs: Counter[str]) -> dict[str, int]:
    return {what: count for what, count in repairs.items() if count}


def look_up(index: dict[Id, int], value: Id, key: str, among: str) -> int:
    """The image or class that an id means. Raises ValueError, in whose text `key` and `among` name the two sides."""
    try:
        return index[value] if value in index else index[id_key(value)]
    except KeyError:
        raise ValueError(f"its {key} {value!r} is not among the {among}. Correct it, or remove the item") from None


def read_box(numbers: list[float] | None) -> list[float]:
    """NaN marks a box that was not given. Raises ValueError."""
    if not numbers:
        return [math.nan] * 4
    if len(numbers) != 4:
        raise ValueError(f"its bbox has {len(numbers)} numbers. Write it as [x, y, width, height]")
    return numbers


def class_name(name: object) -> str:
    """Classes are matched by name, so names that look the same are spelt the same."""
    return unicodedata.normalize("NFC", str(name)).strip()


def _read_sections(data: bytes, name: str) -> dict[str, msgspec.Raw]:
    if data[:64].lstrip().startswith(b"["):
        raise InputError(f"{name}: this is a list, like a results file. Give a COCO annotation file here.")
    sections = decode(data, dict[str, msgspec.Raw], name)
    for key in ("images", "categories", "annotations"):
        if key not in sections:
            raise InputError(f"{name}: there is no {key!r} list, so this is not a COCO annotation file.")
    return sections


def _read_images(
    raw: msgspec.Raw, name: str, class_by_id: dict[Id, str], repairs: Counter[str]
) -> tuple[tuple[ImageInfo, ...], dict[Id, int]]:
    """The images, and the index among them of each id."""
    by_id: dict[Id, ImageInfo] = {}
    for record in decode(raw, list[_ImageRecord], f"{name}: images"):
        image = ImageInfo(record.file_name or record.coco_url or str(record.id), record.width, record.height)
        if image.width * image.height > MAX_PIXELS:
            raise InputError(f"{name}: {image.file_name!r} has over {MAX_PIXELS:,} pixels. Cut it into tiles.")
        image = lvis.with_fields(image, record, class_by_id)
        first = by_id.setdefault(id_key(record.id), image)
        if first != image:
            raise InputError(
                f"{name}: {first.file_name!r} and {image.file_name!r} share the image id {record.id!r}, "
                "so their objects cannot be told apart. Give each image its own id."
            )
        if first is not image:
            repairs["images listed twice, merged"] += 1
    # In order of id, as in pycocotools, where that order breaks ties between scores. Numbers come before text.
    ids = sorted(by_id, key=lambda key: (isinstance(key, str), key))
    images = tuple(by_id[key] for key in ids)
    return images, {key: index for index, key in enumerate(ids)}


def _read_classes(
    categories: list[_CategoryRecord], name: str, repairs: Counter[str]
) -> tuple[tuple[str, ...], dict[Id, int]]:
    """The classes' names, and the index among them of each id."""
    label_by_name: dict[str, int] = {}
    label_by_id: dict[Id, int] = {}
    for record in categories:
        category = class_name(record.name)
        if category in label_by_name:
            repairs["categories that repeat a name, merged"] += 1
        label = label_by_name.setdefault(category, len(label_by_name))
        first_label = label_by_id.setdefault(id_key(record.id), label)
        if first_label != label:
            raise InputError(
                f"{name}: {list(label_by_name)[first_label]!r} and {category!r} share the category id {record.id!r}. "
                "Give each category its own id."
            )
    return tuple(label_by_name), label_by_id


def _frequencies(categories: list[_CategoryRecord]) -> dict[str, str]:
    return {class_name(record.name): record.frequency for record in categories if record.frequency in lvis.FREQUENCIES}


def _read_objects(
    records: list[msgspec.Raw],
    name: str,
    images: tuple[ImageInfo, ...],
    image_index: dict[Id, int],
    classes: tuple[str, ...],
    class_index: dict[Id, int],
    repairs: Counter[str],
) -> Annotations:
    """The objects as the file has them. NaN marks a box or an area that was not given."""
    image_column: list[int] = []
    label_column: list[int] = []
    crowd_column: list[bool] = []
    boxes = array("d")
    areas = array("d")
    rles = np.full(len(records), None)

    def fill_columns_and_yield_rings() -> Iterator[list[list[float]]]:
        """One object at a time, since a large file's vertices take too much memory as lists."""
        for row, raw in enumerate(records):
            where = f"{name}: annotations[{row}]"
            record = decode(raw, _ObjectRecord, where)
            rings: list[list[float]] = []
            try:
                image = look_up(image_index, record.image_id, "image_id", "images")
                label = look_up(class_index, record.category_id, "category_id", "categories")
                box = read_box(record.bbox)
                if isinstance(record.segmentation, RleRecord):
                    rles[row] = read_rle(record.segmentation, images[image])
                elif record.segmentation:
                    rings, ring_repairs = read_rings(record.segmentation)
                    for what in ring_repairs:
                        repairs[what] += 1
            except ValueError as error:
                raise InputError(f"{where}: {error}.") from None
            image_column.append(image)
            label_column.append(label)
            crowd_column.append(bool(record.iscrowd))
            boxes.fromlist(box)
            areas.append(math.nan if record.area is None else record.area)
            yield rings

    polygons = Polygons.from_lists(fill_columns_and_yield_rings())
    return Annotations(
        images=images,
        classes=classes,
        image=np.array(image_column, np.int64),
        label=np.array(label_column, np.int64),
        boxes=np.frombuffer(boxes).reshape(-1, 4),
        area=np.frombuffer(areas),
        crowd=np.array(crowd_column, bool),
        polygons=polygons,
        rles=rles,
        position=np.arange(len(records)),
    )


def _require_few_vertices(labels: Annotations, name: str) -> None:
    rows = np.flatnonzero(labels.polygons.vertex_counts > MAX_VERTICES)
    if len(rows):
        raise InputError(
            f"{name}: annotations[{rows[0]}] has over {MAX_VERTICES:,} vertices. Simplify it, or write it as RLE."
        )


def _require_few_crowds(labels: Annotations, name: str) -> None:
    crowds = labels.crowd.sum()
    if crowds > MAX_CROWD_SHARE * len(labels):
        raise InputError(
            f"{name}: {crowds} of {len(labels)} objects have iscrowd 1, and crowds are never noised, "
            "learnt or scored. If your tool meant 'this mask is RLE', set iscrowd to 0."
        )
