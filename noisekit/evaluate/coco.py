"""COCO's AP and AR, by hotcoco. The tests hold it equal to pycocotools."""

from typing import Any

import hotcoco
import numpy as np
from numpy.typing import NDArray

from noisekit.data.annotations import Annotations
from noisekit.data.detections import Detections
from noisekit.evaluate.caps import COCO_CAP, detection_cap
from noisekit.evaluate.kinds import KIND_TABLE, KindOfScore, Subject, subjects
from noisekit.evaluate.scores import KindScores, Scores, scores_of

VERSION = 1  # raise it when scores change: stored runs are then scored again
THRESHOLDS = [f"{percent / 100:.2f}" for percent in range(50, 100, 5)]
DECIMALS = 12
UNDEFINED = -1  # in COCO's tables

# Places along the axes of COCO's tables: the size of the objects, and the most detections of an image.
ALL, SMALL, MEDIUM, LARGE = range(4)
TOP_1, TOP_10, TOP_100 = range(3)
AT_CAP = -1


def score(truth: Annotations, detections: Detections) -> Scores:
    by_kind = subjects(truth, detections)
    return scores_of({kind: _evaluate(subject, KIND_TABLE[kind]) for kind, subject in by_kind.items()})


def _evaluate(subject: Subject, kind: KindOfScore) -> KindScores:
    truth, detections, areas = subject
    # Everything is numbered afresh from 1: COCO's matching takes an id of 0 for "unmatched".
    rows = np.column_stack([detections.image + 1, detections.boxes, detections.scores, detections.label + 1])
    labels = hotcoco.COCO.from_arrays(
        [{"id": number, **image.record()} for number, image in enumerate(truth.images, 1)],
        [{"id": number, "name": name} for number, name in enumerate(truth.classes, 1)],
        truth.image + 1,
        truth.label + 1,
        truth.boxes,
        area=truth.area,
        iscrowd=truth.crowd,
        segmentation=truth.segmentations() if kind.needs_masks else None,
    )
    results = labels.load_res(rows, segmentation=detections.rles.tolist() if kind.needs_masks else None)
    results.update_anns(ids=np.arange(1, len(rows) + 1), area=areas)
    evaluation = hotcoco.COCOeval(labels, results, kind.iou_type)
    evaluation.params.max_dets = sorted({1, 10, COCO_CAP, detection_cap(truth)})
    evaluation.evaluate()
    evaluation.accumulate()
    tables: Any = evaluation.eval
    return _summarise(tables["precision"][..., AT_CAP], tables["recall"], truth)


def _summarise(precision: NDArray[Any], recall: NDArray[Any], truth: Annotations) -> KindScores:
    """`precision` is (IoU, recall, class, size), and `recall` (IoU, class, size, detections)."""
    per_iou = {name: _mean(precision[index, ..., ALL]) for index, name in enumerate(THRESHOLDS)}
    scores: KindScores = {
        "AP": _mean(precision[..., ALL]),
        "AP50": per_iou["0.50"],
        "AP75": per_iou["0.75"],
        "APs": _mean(precision[..., SMALL]),
        "APm": _mean(precision[..., MEDIUM]),
        "APl": _mean(precision[..., LARGE]),
        "AR1": _mean(recall[..., ALL, TOP_1]),
        "AR10": _mean(recall[..., ALL, TOP_10]),
        "AR100": _mean(recall[..., ALL, TOP_100]),
        "ARs": _mean(recall[..., SMALL, AT_CAP]),
        "ARm": _mean(recall[..., MEDIUM, AT_CAP]),
        "ARl": _mean(recall[..., LARGE, AT_CAP]),
        "per_iou": per_iou,
        "per_class": {name: _mean(precision[:, :, index, ALL]) for index, name in enumerate(truth.classes)},
    }
    if detection_cap(truth) > COCO_CAP:
        scores["ARmax"] = _mean(recall[..., ALL, AT_CAP])
    if truth.frequencies:
        frequencies = np.array([truth.frequencies.get(name, "") for name in truth.classes])
        scores["APr"] = _mean(precision[..., ALL][..., frequencies == "r"])
        scores["APc"] = _mean(precision[..., ALL][..., frequencies == "c"])
        scores["APf"] = _mean(precision[..., ALL][..., frequencies == "f"])
    return scores


def _mean(values: NDArray[Any]) -> float | None:
    defined = values[values > UNDEFINED]
    return round(float(defined.mean()), DECIMALS) if defined.size else None
