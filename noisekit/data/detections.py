"""A model's predictions, and COCO's results files."""

from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from noisekit.data import masks
from noisekit.data.annotations import ImageInfo
from noisekit.data.coco_reading import CocoFile, class_name, look_up, read_box
from noisekit.data.image_files import match_files
from noisekit.data.polygons import Bools, Floats, Ints
from noisekit.data.records import Coordinate, Id, Record, RleRecord, Segmentation, decode, id_key, read_rings, read_rle
from noisekit.data.repair import clip_rings
from noisekit.errors import InputError, suggestion
from noisekit.files import read_input

Row = tuple[int, int, list[float], float, masks.Rle | None]  # image, label, box, score, mask


@dataclass(frozen=True, eq=False)
class Detections:
    """N predictions, numbered by the images and classes of the labels that they are scored against."""

    image: Ints  # (N,)
    label: Ints  # (N,)
    boxes: Floats  # (N, 4)
    scores: Floats  # (N,)
    rles: NDArray[np.object_]  # (N,) an Rle or None

    @classmethod
    def from_rows(cls, rows: list[Row]) -> Detections:
        columns = zip(*rows, strict=True) if rows else [(), (), (), (), ()]
        image, label, boxes, scores, rles = columns
        return cls(
            np.array(image, np.int64),
            np.array(label, np.int64),
            np.array(boxes, np.float64).reshape(-1, 4),
            np.array(scores, np.float64),
            np.array(rles, object),
        )

    def take(self, rows: Ints | Bools) -> Detections:
        return Detections(self.image[rows], self.label[rows], self.boxes[rows], self.scores[rows], self.rles[rows])

    def to_results(self) -> list[Record]:
        """COCO results, with the ids that `encode_coco` gives."""
        columns = [column.tolist() for column in (self.image + 1, self.label + 1, self.boxes, self.scores, self.rles)]
        results = []
        for image_id, category_id, box, score, rle in zip(*columns, strict=True):
            result = {"image_id": image_id, "category_id": category_id, "bbox": box, "score": score}
            if rle:
                result["segmentation"] = rle
            results.append(result)
        return results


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


class _Listing(msgspec.Struct):
    """What a results file says beside its results."""

    format: Any = None  # a number, in a run's predictions
    images: list[_Named] = []
    categories: list[_Named] = []


class _LabelOrResult(msgspec.Struct, gc=False):
    """Just enough of an object to tell which of the two it is."""

    image_id: Any
    category_id: Any
    score: Any = msgspec.UNSET


class _LabelsOrResults(msgspec.Struct):
    annotations: list[_LabelOrResult]


class _Indexes(NamedTuple):
    """The labels' image or class for each of a results file's ids."""

    images: dict[Id, int]
    classes: dict[Id, int]


def read_results(path: Path, truth: CocoFile) -> Detections:
    data = read_input(path)
    if not path.is_file() and len(_covered(data, truth).labels) < len(truth.labels):
        raise InputError(f"{path} covers only a part of {truth.name}, so it must be read twice. Save it as a file.")
    return parse_results(data, str(path), truth, by_name=True)


def covered_by(path: Path, truth: CocoFile) -> CocoFile:
    """The part of `truth` that a results file answers for.

    Where it names its classes, the model knows no others. A run's predictions also list every image that the model
    was shown. Other tools may list only the images with detections, so there the rest still count as missed.
    """
    return _covered(read_input(path), truth) if path.is_file() else truth  # a pipe can be read only once


def _covered(data: bytes, truth: CocoFile) -> CocoFile:
    try:
        listing = msgspec.json.decode(data, type=_Listing)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return truth  # a plain list, or a fault that `read_results` explains
    named = _indexes_by_name(_Wrapped([], listing.images, listing.categories), truth)
    is_runs = isinstance(listing.format, int)
    if named.classes and is_runs:
        truth = _with_classes(truth, list(dict.fromkeys(class_name(record.name) for record in listing.categories)))
    elif named.classes:
        truth = _with_classes(truth, [truth.labels.classes[label] for label in sorted(set(named.classes.values()))])
    if named.images and is_runs:
        truth = _with_images(truth, np.isin(np.arange(len(truth.labels.images)), list(named.images.values())))
    return truth


def _with_classes(truth: CocoFile, classes: list[str]) -> CocoFile:
    labels = {name: label for label, name in enumerate(classes)}
    names = {key: truth.labels.classes[label] for key, label in truth.class_index.items()}
    class_index = {key: labels[name] for key, name in names.items() if name in labels}
    return replace(truth, labels=truth.labels.with_classes(classes), class_index=class_index)


def _with_images(truth: CocoFile, keep: Bools) -> CocoFile:
    new_rows = np.cumsum(keep) - 1
    image_index = {key: int(new_rows[row]) for key, row in truth.image_index.items() if keep[row]}
    return replace(truth, labels=truth.labels.with_images(keep), image_index=image_index)


def parse_results(data: bytes, name: str, truth: CocoFile, *, by_name: bool = False) -> Detections:
    """A list of results, or an object that holds one under `annotations`.

    With `by_name`, such an object's own `images` and `categories`, where they name the labels', say what its ids mean.
    """
    document = _decode_results(data, name)
    named = _indexes_by_name(document, truth) if by_name else _Indexes({}, {})
    if by_name:
        _require_known_names(document, named, name, truth)
    image_index = named.images or _image_index(document.annotations, truth)
    class_index = named.classes or truth.class_index
    among_images = f"images of {truth.name}"
    among_classes = f"categories of {truth.name}"
    rows = []
    for number, record in enumerate(document.annotations):
        try:
            image = look_up(image_index, record.image_id, "image_id", among_images)
            label = look_up(class_index, record.category_id, "category_id", among_classes)
            box, rle = _box_and_mask(record, truth.labels.images[image])
        except ValueError as error:
            raise InputError(f"{name}: result {number}: {error}.") from None
        rows.append((image, label, box, record.score, rle))
    return Detections.from_rows(rows)


def _require_known_names(document: _Wrapped, named: _Indexes, name: str, truth: CocoFile) -> None:
    """Where results say what their ids mean, the same number in the labels may be another thing."""
    file_names = [record.file_name for record in document.images if record.file_name]
    if file_names and not named.images:
        raise InputError(f"{name} is for images such as {file_names[0]!r}, and {truth.name} has none of them.")
    unknown_ids = set(map(id_key, {record.category_id for record in document.annotations})) - named.classes.keys()
    for record in document.categories:
        if record.name is not None and id_key(record.id) in unknown_ids:
            unknown = class_name(record.name)
            hint = suggestion(unknown, truth.labels.classes)
            raise InputError(f"{name} finds the class {unknown!r}, which {truth.name} lacks. {hint}")


def _decode_results(data: bytes, name: str) -> _Wrapped:
    shape: Any = list[_ResultRecord] | _Wrapped
    try:
        document = decode(data, shape, name)
    except InputError:
        if _has_objects_without_score(data):
            raise InputError(f"{name} has objects without a score, like labels. Give a model's results here.") from None
        raise
    return document if isinstance(document, _Wrapped) else _Wrapped(document)


def _has_objects_without_score(data: bytes) -> bool:
    shape: Any = list[_LabelOrResult] | _LabelsOrResults
    try:
        document = msgspec.json.decode(data, type=shape)
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        return False
    records = document.annotations if isinstance(document, _LabelsOrResults) else document
    return any(record.score is msgspec.UNSET for record in records)


def _box_and_mask(record: _ResultRecord, image: ImageInfo) -> tuple[list[float], masks.Rle | None]:
    """A box that is missing or has no area is taken from the mask. Raises ValueError."""
    rle = None
    if isinstance(record.segmentation, RleRecord):
        rle = read_rle(record.segmentation, image)
    elif record.segmentation:
        rings, _ = read_rings(record.segmentation)
        rle = masks.draw(clip_rings(rings, image.width, image.height), image.width, image.height)
    if not (record.bbox or rle):
        raise ValueError("it has neither a bbox nor a segmentation. Give it one, or remove it")
    box = read_box(record.bbox)
    _, _, width, height = box
    if rle and not width * height > 0:  # so written, it holds for NaN too
        box = masks.rle_boxes([rle])[0].tolist()
    return box, rle


def _indexes_by_name(document: _Wrapped, truth: CocoFile) -> _Indexes:
    """For the ids that a results file explains itself, in its own `images` and `categories`."""
    indexes = _Indexes({}, {})
    if document.images:
        image_by_name = {image.file_name: index for index, image in enumerate(truth.labels.images)}
        listed = [ImageInfo(record.file_name or "", 1, 1) for record in document.images]
        file_names, _ = match_files(listed, image_by_name, truth.name, optional=True)
        for record, file_name in zip(document.images, file_names, strict=True):
            if file_name:
                indexes.images[id_key(record.id)] = image_by_name[file_name]
    label_by_name = {name: label for label, name in enumerate(truth.labels.classes)}
    for record in document.categories:
        name = class_name(record.name)
        if name in label_by_name:
            indexes.classes[id_key(record.id)] = label_by_name[name]
    return indexes


def _stem_id(file_name: str) -> Id:
    return id_key(PureWindowsPath(file_name).stem)


def _image_index(records: list[_ResultRecord], truth: CocoFile) -> dict[Id, int]:
    """Ultralytics gives a file's stem for an id. Such results show it by ids that the labels lack, or by a name."""
    by_stem = {_stem_id(image.file_name): index for index, image in enumerate(truth.labels.images)}
    as_written = {record.image_id: record.file_name for record in records}
    file_names = {id_key(image_id): file_name for image_id, file_name in as_written.items()}
    stems_are_distinct = len(by_stem) == len(truth.labels.images)
    ids_are_stems = file_names.keys() <= by_stem.keys()
    if not (stems_are_distinct and ids_are_stems):
        return truth.image_index
    names_agree = all(file_name and _stem_id(file_name) == image_id for image_id, file_name in file_names.items())
    labels_have_ids = file_names.keys() <= truth.image_index.keys()
    if names_agree or not labels_have_ids:
        return by_stem
    return truth.image_index
