"""COCO's AP and AR, by hotcoco. The tests hold it equal to pycocotools."""

from typing import Any

import hotcoco
import numpy as np
from numpy.typing import NDArray

from noisekit.data import masks
from noisekit.data.annotations import Annotations, box_areas, corners
from noisekit.data.detections import Detections
from noisekit.evaluate.scores import KindScores, Scores

VERSION = 1  # raise it when scores change: stored runs are then scored again
THRESHOLDS = [f"{percent / 100:.2f}" for percent in range(50, 100, 5)]


def score(truth: Annotations, detections: Detections) -> Scores:
    """Masks are scored when the truth has some, unless there are detections and none has a mask."""
    box = _evaluate(truth, detections, "bbox")
    if not truth.is_segmented or (len(detections.rles) and not detections.rles.astype(bool).any()):
        return {"box": box, "mask": None}
    return {"box": box, "mask": _evaluate(truth, detections, "segm")}


def _evaluate(truth: Annotations, detections: Detections, iou_type: str) -> KindScores:
    # Everything is numbered afresh from 1: COCO's matching takes an id of 0 for "unmatched".
    rows = np.column_stack([detections.image + 1, detections.boxes, detections.scores, detections.label + 1])
    ignored, truth_masks, found_masks, areas = truth.crowd, None, None, box_areas(detections.boxes)
    if iou_type == "segm":
        # An object without a mask cannot be hit or missed, so its box is a region to ignore.
        ignored, truth_masks = truth.crowd | ~truth.has_mask, truth.segmentations()
        for row in np.flatnonzero(~truth.has_mask):
            bounds = corners(truth.boxes[[row]])[0].clip(0, np.tile(truth.sizes[row], 2))
            truth_masks[row] = [bounds[[0, 1, 2, 1, 2, 3, 0, 3]].tolist()]
        drawn = detections.rles.astype(bool)
        rows, found_masks = rows[drawn], detections.rles[drawn].tolist()
        areas = masks.rle_areas(found_masks)
    labels = hotcoco.COCO.from_arrays(
        [{"id": number, **vars(image)} for number, image in enumerate(truth.images, 1)],
        [{"id": number, "name": name} for number, name in enumerate(truth.classes, 1)],
        truth.image + 1,
        truth.label + 1,
        truth.boxes,
        area=truth.area,
        iscrowd=ignored,
        segmentation=truth_masks,
    )
    results = labels.load_res(rows, segmentation=found_masks)
    results.update_anns(ids=np.arange(1, len(rows) + 1), area=areas)
    evaluation = hotcoco.COCOeval(labels, results, iou_type)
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
