"""COCO's AP and AR, by hotcoco. The tests hold it equal to pycocotools."""

from dataclasses import replace
from typing import Any, NamedTuple

import hotcoco
import numpy as np
from numpy.typing import NDArray

from noisekit.data import masks
from noisekit.data.annotations import Annotations, box_areas, corners
from noisekit.data.detections import Detections
from noisekit.data.polygons import Floats, Polygons
from noisekit.evaluate.scores import Kind, KindScores, Scores

VERSION = 1  # raise it when scores change: stored runs are then scored again
THRESHOLDS = [f"{percent / 100:.2f}" for percent in range(50, 100, 5)]


class Subject(NamedTuple):
    """What one kind of score is taken on. Every crowd in `truth` is a region to ignore."""

    truth: Annotations
    detections: Detections
    areas: Floats  # of the detections


def subjects(truth: Annotations, detections: Detections) -> dict[Kind, Subject]:
    """Masks are scored when the truth has some, unless there are detections and none has a mask."""
    found: dict[Kind, Subject] = {"box": Subject(truth, detections, box_areas(detections.boxes))}
    drawn = detections.take(detections.rles.astype(bool))
    if truth.is_segmented and (len(drawn.rles) or not len(detections.rles)):
        # An object without a mask cannot be hit or missed, so its box is a region to ignore.
        bare = np.flatnonzero(~truth.has_mask)
        bounds = corners(truth.boxes[bare]).clip(0, np.tile(truth.sizes[bare], 2))
        regions = Polygons.from_lists([ring] for ring in bounds[:, [0, 1, 2, 1, 2, 3, 0, 3]].tolist())
        truth = replace(truth, crowd=truth.crowd | ~truth.has_mask, polygons=truth.polygons.put(bare, regions))
        found["mask"] = Subject(truth, drawn, masks.rle_areas(drawn.rles))
    return found


def score(truth: Annotations, detections: Detections) -> Scores:
    scores = {kind: _evaluate(subject, kind == "mask") for kind, subject in subjects(truth, detections).items()}
    return {"box": scores["box"], "mask": scores.get("mask")}


def _evaluate(subject: Subject, with_masks: bool) -> KindScores:
    truth, detections, areas = subject
    # Everything is numbered afresh from 1: COCO's matching takes an id of 0 for "unmatched".
    rows = np.column_stack([detections.image + 1, detections.boxes, detections.scores, detections.label + 1])
    labels = hotcoco.COCO.from_arrays(
        [{"id": number, **vars(image)} for number, image in enumerate(truth.images, 1)],
        [{"id": number, "name": name} for number, name in enumerate(truth.classes, 1)],
        truth.image + 1,
        truth.label + 1,
        truth.boxes,
        area=truth.area,
        iscrowd=truth.crowd,
        segmentation=truth.segmentations() if with_masks else None,
    )
    results = labels.load_res(rows, segmentation=detections.rles.tolist() if with_masks else None)
    results.update_anns(ids=np.arange(1, len(rows) + 1), area=areas)
    evaluation = hotcoco.COCOeval(labels, results, "segm" if with_masks else "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    tables: Any = evaluation.eval
    return _summarise(tables["precision"][..., -1], tables["recall"], truth.classes)


def _summarise(precision: NDArray[Any], recall: NDArray[Any], classes: tuple[str, ...]) -> KindScores:
    """`precision` is (IoU, recall, class, size), `recall` (IoU, class, size, detections); size 0 is "all"."""
    per_iou = {name: _mean(precision[index, ..., 0]) for index, name in enumerate(THRESHOLDS)}
    return {
        "AP": _mean(precision[..., 0]),
        "AP50": per_iou["0.50"],
        "AP75": per_iou["0.75"],
        "APs": _mean(precision[..., 1]),
        "APm": _mean(precision[..., 2]),
        "APl": _mean(precision[..., 3]),
        "AR1": _mean(recall[..., 0, 0]),
        "AR10": _mean(recall[..., 0, 1]),
        "AR100": _mean(recall[..., 0, 2]),
        "ARs": _mean(recall[..., 1, 2]),
        "ARm": _mean(recall[..., 2, 2]),
        "ARl": _mean(recall[..., 3, 2]),
        "per_iou": per_iou,
        "per_class": {name: _mean(precision[:, :, index, 0]) for index, name in enumerate(classes)},
    }


def _mean(values: NDArray[Any]) -> float | None:
    defined = values[values > -1]
    return round(float(defined.mean()), 12) if defined.size else None
