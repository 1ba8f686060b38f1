"""A model's predictions, and COCO's results files."""

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from noisekit.data import masks
from noisekit.data.annotations import ImageInfo
from noisekit.data.coco import CocoFile, class_name, look_up, read_box
from noisekit.data.image_files import match_files
from noisekit.data.polygons import Bools, Floats, Ints
from noisekit.data.records import Coordinate, Id, RleRecord, Segmentation, decode, id_key, read_rings, read_rle
from noisekit.data.repair import clip_rings
from noisekit.errors import InputError
from noisekit.files import read_input


@dataclass(frozen=True, eq=False)
class Detections:
    """N predictions, numbered by the images and classes of the labels that they are scored against."""

    image: Ints  # (N,)
    label: Ints  # (N,)
    boxes: Floats  # (N, 4)
    scores: Floats  # (N,)
    rles: NDArray[np.object_]  # (N,) an Rle or None

    @classmethod
    def from_rows(cls, rows: list[tuple[int, int, list[float], float, masks.Rle | None]]) -> "Detections":
        image, label, boxes, scores, rles = zip(*rows, strict=True) if rows else [()] * 5
        return cls(
            np.array(image, np.int64),
            np.array(label, np.int64),
            np.array(boxes, np.float64).reshape(-1, 4),
            np.array(scores, np.float64),
            np.array(rles, object),
        )

    def take(self, rows: Ints | Bools) -> "Detections":
        return Detections(*(column[rows] for column in vars(self).values()))

    def to_results(self) -> list[dict[str, Any]]:
        """COCO results, with the ids that `encode_coco` gives."""
        columns = self.image + 1, self.label + 1, self.boxes, self.scores, self.rles
        return [
            {"image_id": image, "category_id": label, "bbox": box, "score": score}
            | ({"segmentation": rle} if rle else {})
            for image, label, box, score, rle in zip(*(column.tolist() for column in columns), strict=True)
        ]


class _ResultRecord(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    score: Annotated[float, msgspec.Meta(ge=-1e300, le=1e300)]
    bbox: list[Coordinate] | None = None
    segmentation: Segmentation = None
    file_name: str | None = None


class _Named(msgspec.Struct):
    id: Id
    file_name: str | None = None
    name: str | int | None = None


class _Wrapped(msgspec.Struct):
    annotations: list[_ResultRecord]
    images: list[_Named] = []
    categories: list[_Named] = []


def read_results(path: Path, truth: CocoFile) -> Detections:
    return parse_results(read_input(path), str(path), truth, by_name=True)


def _by_names(document: _Wrapped, truth: CocoFile) -> tuple[dict[Id, int], dict[Id, int]]:
    """The labels' image and class for each of the ids that a results file explains itself."""
    images = {image.file_name: index for index, image in enumerate(truth.labels.images)}
    classes = {name: index for index, name in enumerate(truth.labels.classes)}
    listed = [ImageInfo(each.file_name or "", 1, 1) for each in document.images]
    names = zip(document.images, match_files(listed, images, truth.name, optional=True)[0], strict=True)
    return (
        {id_key(each.id): images[name] for each, name in names if name},
        {id_key(each.id): classes[name] for each in document.categories if (name := class_name(each.name)) in classes},
    )


def _image_index(records: list[_ResultRecord], truth: CocoFile) -> dict[Id, int]:
    """Ultralytics gives a file's stem for an id. Such results show it by ids that the labels lack, or by a name."""
    by_stem = {id_key(PureWindowsPath(image.file_name).stem): index for index, image in enumerate(truth.labels.images)}
    names = {id_key(key): name for key, name in {record.image_id: record.file_name for record in records}.items()}
    if len(by_stem) < len(truth.labels.images) or not names.keys() <= by_stem.keys():
        return truth.image_index
    named = all(name and id_key(PureWindowsPath(name).stem) == key for key, name in names.items())
    return by_stem if named or not names.keys() <= truth.image_index.keys() else truth.image_index


def parse_results(data: bytes, name: str, truth: CocoFile, *, by_name: bool = False) -> Detections:
    """A list of results, or an object that holds one under `annotations`.

    With `by_name`, such an object's own `images` and `categories`, where they name the labels', say what its ids mean.
    """
    shape: Any = list[_ResultRecord] | _Wrapped
    try:
        document = decode(data, shape, name)
    except InputError as error:
        if "field `score`" in str(error):
            raise InputError(f"{name} has objects without a score, like labels. Give a model's results here.") from None
        raise
    rows, records = [], document.annotations if isinstance(document, _Wrapped) else document
    images, classes = _by_names(document, truth) if by_name and isinstance(document, _Wrapped) else ({}, {})
    image_index, class_index = images or _image_index(records, truth), classes or truth.class_index
    among_images, among_classes = f"images of {truth.name}", f"categories of {truth.name}"
    for number, record in enumerate(records):
        try:
            index = look_up(image_index, record.image_id, "image_id", among_images)
            label = look_up(class_index, record.category_id, "category_id", among_classes)
            image, rle = truth.labels.images[index], None
            if isinstance(record.segmentation, RleRecord):
                rle = read_rle(record.segmentation, image)
            elif record.segmentation:
                rings = clip_rings(read_rings(record.segmentation)[0], image.width, image.height)
                rle = masks.draw(rings, image.width, image.height)
            if not (record.bbox or rle):
                raise ValueError("it has neither a bbox nor a segmentation. Give it one, or remove it")
            box = read_box(record.bbox)
            if rle and not box[2] * box[3] > 0:
                box = masks.rle_boxes([rle])[0].tolist()
        except ValueError as error:
            raise InputError(f"{name}: result {number}: {error}.") from None
        rows.append((index, label, box, record.score, rle))
    return Detections.from_rows(rows)
