"""An audit's page, and the files beside it."""

from typing import Any

import msgspec
import numpy as np

from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.data.annotations import Annotations, box_areas
from noisekit.data.image_files import ImageSource
from noisekit.noise.replay import AUDIT_FORMAT, Errors
from noisekit.report import gallery
from noisekit.report.gallery import Shown
from noisekit.report.html import render, short_path
from noisekit.report.tables import to_csv

SHOWN = 12  # objects of each kind of disagreement


def audit_files(
    summary: dict[str, Any],
    errors: Errors,
    comparison: Comparison,
    shown: dict[str, list[Shown]],
    photographs: dict[int, ImageSource] | None,
    names: tuple[str, str],
) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    cells = {title: gallery.cells(title, objects, photographs or {}, files) for title, objects in shown.items()}
    page = render(
        "audit.html", audit=summary, names=list(map(short_path, names)), cells=cells, plain=photographs is None
    )
    return files | {
        "index.html": page,
        "audit.json": msgspec.json.encode({"format": AUDIT_FORMAT, **summary, "errors": errors}),
        "objects.csv": _objects_csv(comparison),
    }


def worst_objects(comparison: Comparison) -> dict[str, list[Shown]]:
    """The pairs that overlap least, and the largest of the objects without a proper partner."""

    def largest(labels: Annotations) -> list[np.ndarray]:
        return list(np.argsort(-box_areas(labels.boxes), kind="stable")[:SHOWN, None])

    pairs, relabelled = comparison.matched, comparison.relabelled
    ious, worst = np.fmin(pairs.box_iou, pairs.masks[0]), []
    for row in np.argsort(ious, kind="stable")[: min(2 * SHOWN, (ious < 0.995).sum()), None]:
        mask = "" if np.isnan(iou := pairs.masks[0, row[0]]) else f", mask {iou:.2f}"
        worst.append(Shown(pairs.first.take(row), pairs.second.take(row), f"IoU {pairs.box_iou[row[0]]:.2f}{mask}"))
    return {
        "worst": worst,
        "relabelled": [
            Shown(relabelled.first.take(row), other, f"as {other.classes[other.label[0]]}")
            for row in largest(relabelled.first)
            for other in [relabelled.second.take(row)]
        ],
        "missing": [Shown(comparison.missing.take(row), None, "missing") for row in largest(comparison.missing)],
        "extra": [Shown(None, comparison.extra.take(row), "extra") for row in largest(comparison.extra)],
    }


def _objects_csv(comparison: Comparison) -> bytes:
    """Every object, with the worst of each outcome first. Its box is the reference's, unless it is extra."""

    def described(labels: Annotations) -> list[tuple[Any, ...]]:
        columns = zip(labels.image.tolist(), labels.label.tolist(), labels.boxes.round(2).tolist(), strict=True)
        return [(labels.images[image].file_name, labels.classes[label], *box) for image, label, box in columns]

    def paired(outcome: str, pairs: Pairs) -> list[tuple[Any, ...]]:
        measures = np.column_stack([pairs.box_iou, pairs.masks[0], pairs.edges]).round(3)
        values = np.where(np.isnan(measures), np.array(None), measures).tolist()
        own, classes = described(pairs.first), pairs.second.classes
        order = np.argsort(pairs.box_iou, kind="stable")
        return [(outcome, *own[row], classes[pairs.second.label[row]], *values[row]) for row in order]

    rows = paired("relabelled", comparison.relabelled)
    for outcome, labels in (("missing", comparison.missing), ("extra", comparison.extra)):
        rows += [(outcome, *own, *[None] * 7) for own in described(labels)]
    header = ("outcome", "image", "class_name", "x", "y", "width", "height", "other_class", "box_iou", "mask_iou")
    return to_csv((*header, "left", "top", "right", "bottom"), rows + paired("matched", comparison.matched))
