"""Pascal VOC's mean AP, which Bär et al. report: the area under the curve, in place of COCO's 101 points."""

import numpy as np

from noisekit.data.annotations import Annotations, box_iou
from noisekit.data.detections import Detections
from noisekit.data.polygons import Bools, Ints
from noisekit.evaluate.matching import candidate_pairs

THRESHOLDS = ("0.5", "0.6", "0.7", "0.8", "0.9")


def voc_ap(truth: Annotations, detections: Detections) -> dict[str, float]:
    """By IoU threshold. A detection goes to the object that it overlaps most, and crowds count as `difficult`."""
    ranked = detections.take(np.lexsort((-detections.scores, detections.label)))
    detection, target = candidate_pairs(truth, ranked)
    ious = box_iou(ranked.boxes[detection], truth.boxes[target])
    order = np.lexsort((-ious, detection))
    best_pairs = order[_firsts(detection[order])]
    totals = np.bincount(truth.label[~truth.crowd], minlength=len(truth.classes))
    present = {label: total for label, total in enumerate(totals.tolist()) if total}
    scores = {}
    for threshold in THRESHOLDS:
        close = best_pairs[ious[best_pairs] >= float(threshold)]
        first_on_object = close[_firsts(target[close])]
        on_crowd = close[truth.crowd[target[close]]]
        is_hit = np.zeros(len(ranked.scores), bool)
        is_hit[detection[first_on_object]] = True
        counts = np.ones(len(ranked.scores), bool)
        counts[detection[on_crowd]] = False
        by_class = [_ap(is_hit[counts & (ranked.label == label)], total) for label, total in present.items()]
        scores[threshold] = float(np.mean(by_class))
    return scores


def _firsts(values: Ints) -> Ints:
    """Where each distinct value first stands."""
    _, places = np.unique(values, return_index=True)
    return places


def _ap(is_hit: Bools, objects: int) -> float:
    """Of one class, whose detections run from the best score down."""
    precision = is_hit.cumsum() / np.arange(1, len(is_hit) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return envelope[is_hit].sum() / objects
