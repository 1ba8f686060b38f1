"""An audit's page, and the files beside it."""

from typing import Any

import msgspec
import numpy as np

from noisekit.analysis.audit.acceptance import words
from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.analysis.audit.summary import Summary
from noisekit.data.annotations import Annotations, box_areas
from noisekit.data.image_files import ImageSource
from noisekit.data.polygons import Ints
from noisekit.noise.replay import AUDIT_FORMAT, Errors
from noisekit.report import gallery
from noisekit.report.gallery import Shown
from noisekit.report.html import render, short_path
from noisekit.report.tables import to_csv

SHOWN_UNMATCHED = 12  # objects of each kind: relabelled, missing and extra
SHOWN_PAIRS = 24
AGREEING_IOU = 0.995  # from here on, a pair has nothing to show
OBJECT_COLUMNS = ("image", "class_name", "x", "y", "width", "height")
PAIR_COLUMNS = ("other_class", "box_iou", "mask_iou", "left", "top", "right", "bottom")

Row = tuple[Any, ...]


def audit_files(
    summary: Summary,
    errors: Errors,
    comparison: Comparison,
    shown: dict[str, list[Shown]],
    photographs: dict[int, ImageSource] | None,
    names: tuple[str, str],
) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    cells = {title: gallery.cells(title, objects, photographs or {}, files) for title, objects in shown.items()}
    short_names = [short_path(name) for name in names]
    document = {"format": AUDIT_FORMAT, **msgspec.structs.asdict(summary), "errors": errors}
    return files | {
        "index.html": render(
            "audit.html", audit=summary, names=short_names, cells=cells, words=words, plain=photographs is None
        ),
        "audit.json": msgspec.json.encode(document),
        "objects.csv": _objects_csv(comparison),
    }


def worst_objects(comparison: Comparison) -> dict[str, list[Shown]]:
    """The pairs that overlap least, and the largest of the objects without a proper partner."""
    matched = comparison.matched
    relabelled = comparison.relabelled
    missing = comparison.missing
    extra = comparison.extra
    return {
        "worst": [_shown_pair(matched, row) for row in _least_overlapping(matched)],
        "relabelled": [_shown_relabelled(relabelled, row) for row in _largest(relabelled.first)],
        "missing": [Shown(_one(missing, row), None, "missing") for row in _largest(missing)],
        "extra": [Shown(None, _one(extra, row), "extra") for row in _largest(extra)],
    }


def _least_overlapping(pairs: Pairs) -> Ints:
    ious = np.fmin(pairs.box_iou, pairs.masks.iou)
    count = min(SHOWN_PAIRS, (ious < AGREEING_IOU).sum())
    return np.argsort(ious, kind="stable")[:count]


def _largest(labels: Annotations) -> Ints:
    return np.argsort(-box_areas(labels.boxes), kind="stable")[:SHOWN_UNMATCHED]


def _one(labels: Annotations, row: int) -> Annotations:
    return labels.take(np.array([row]))


def _shown_pair(pairs: Pairs, row: int) -> Shown:
    note = f"IoU {pairs.box_iou[row]:.2f}"
    if pairs.have_masks[row]:
        note += f", mask {pairs.masks.iou[row]:.2f}"
    return Shown(_one(pairs.first, row), _one(pairs.second, row), note)


def _shown_relabelled(pairs: Pairs, row: int) -> Shown:
    other_class = pairs.second.classes[pairs.second.label[row]]
    return Shown(_one(pairs.first, row), _one(pairs.second, row), f"as {other_class}")


def _objects_csv(comparison: Comparison) -> bytes:
    """Every object, with the worst of each outcome first. Its box is the reference's, unless it is extra."""
    rows = [
        *_paired_rows("relabelled", comparison.relabelled),
        *_unpaired_rows("missing", comparison.missing),
        *_unpaired_rows("extra", comparison.extra),
        *_paired_rows("matched", comparison.matched),
    ]
    return to_csv(("outcome", *OBJECT_COLUMNS, *PAIR_COLUMNS), rows)


def _object_columns(labels: Annotations) -> list[Row]:
    objects = zip(labels.image.tolist(), labels.label.tolist(), labels.boxes.round(2).tolist(), strict=True)
    return [(labels.images[image].file_name, labels.classes[label], *box) for image, label, box in objects]


def _unpaired_rows(outcome: str, labels: Annotations) -> list[Row]:
    blanks = [None] * len(PAIR_COLUMNS)
    return [(outcome, *columns, *blanks) for columns in _object_columns(labels)]


def _paired_rows(outcome: str, pairs: Pairs) -> list[Row]:
    objects = _object_columns(pairs.first)
    other_classes = [pairs.second.classes[label] for label in pairs.second.label.tolist()]
    table = np.column_stack([pairs.box_iou, pairs.masks.iou, pairs.edges]).round(3)
    measures = np.where(np.isnan(table), np.array(None), table).tolist()
    worst_first = np.argsort(pairs.box_iou, kind="stable")
    return [(outcome, *objects[row], other_classes[row], *measures[row]) for row in worst_first]
