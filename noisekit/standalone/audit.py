"""Two annotation passes, compared."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from noisekit.analysis.audit import cost, sheet, statistics, words
from noisekit.analysis.audit.nearest import Nearest, nearest
from noisekit.analysis.audit.pairs import Comparison, Pairs, compare_passes
from noisekit.data.annotations import Annotations, box_areas
from noisekit.data.coco import CocoFile
from noisekit.data.detections import Detections
from noisekit.data.pictures import ExifRule
from noisekit.data.records import decode
from noisekit.errors import InputError, require_format
from noisekit.files import read_input
from noisekit.noise.replay import AUDIT_FORMAT, Errors
from noisekit.report import gallery
from noisekit.report.gallery import Shown
from noisekit.report.html import render, short_path
from noisekit.report.tables import to_csv
from noisekit.sources import some_pictures
from noisekit.store import Store
from noisekit.sweep import forecasting
from noisekit.sweep.aggregate import collect
from noisekit.sweep.plan import Plan

SHOWN = 12  # pictures of each kind of disagreement

Model = tuple[Annotations, Detections]  # test labels, and predictions on them


def read_sheet(path: Path) -> sheet.Sheet:
    found = decode(read_input(path), sheet.Sheet, str(path))
    require_format(found.format, sheet.FORMAT, path)
    return found


def audit(
    first: CocoFile,
    second: CocoFile,
    *,
    min_iou: float,
    images: str | Path | None,
    exif: ExifRule,
    spec: sheet.Sheet | None,
    model: Model | None,
    sweep: tuple[Store, Plan] | None,
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """What the command prints, and the files of its page."""
    if not 0 < min_iou <= 1:
        raise InputError(f"The least IoU of a pair is {min_iou:g}. Give one above 0, and at most 1.")
    comparison = compare_passes(first, second, min_iou)
    errors, likeness, shown = statistics.errors_of(comparison), nearest(comparison), _worst(comparison)
    chosen = [each.image for own in shown.values() for each in own]
    pictures = some_pictures(comparison.missing, chosen, first.name, images, exif) if images else {}
    summary = statistics.breakdown(comparison) | {
        "nearest": likeness,
        "cost": _cost(errors, likeness, model, sweep) if errors.matched else None,
        "verdict": sheet.judge(spec, comparison) if spec else None,
    }
    summary["findings"], files = words.findings(summary), dict[str, bytes]()
    cells = {kind: gallery.cells(kind, own, pictures, files) for kind, own in shown.items()}
    return summary, files | {
        "index.html": render(
            "audit.html",
            audit=summary,
            names=[short_path(first.name), short_path(second.name)],
            cells=cells,
            plain=not images,
        ),
        "audit.json": msgspec.json.encode({"format": AUDIT_FORMAT, **summary, "errors": errors}),
        "objects.csv": _objects_csv(comparison),
    }


def _cost(errors: Errors, likeness: Nearest, model: Model | None, sweep: tuple[Store, Plan] | None) -> cost.Cost | None:
    if not sweep:
        return cost.cost(model[0], [model[1]], errors) if model else None
    collected, plan = collect(*sweep), sweep[1]
    if not (clean := [run for run in collected.noisy if run.level == 0]):
        raise InputError(f"The sweep {plan.name} has no finished run at level 0. Run it first.")
    found = cost.cost(collected.scorer.test.labels, map(collected.scorer.detections, clean), errors)
    is_replay = getattr(plan.noise_at(0), "errors", None) == errors
    outlooks = forecasting.outlooks(collected.scorer, collected.noisy) if plan.forecast_levels else []
    forecasts = [result for outlook in outlooks for result in outlook.results]
    return cost.with_sweep(found, collected.study.results, forecasts, plan.noise, likeness, is_replay)


def _worst(comparison: Comparison) -> dict[str, list[Shown]]:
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
