"""Pascal VOC's mean AP, which Bär et al. report: the area under the curve, in place of COCO's 101 points."""

import numpy as np

from noisekit.data.annotations import Annotations, box_iou
from noisekit.data.detections import Detections
from noisekit.data.polygons import partners
from noisekit.evaluate.matching import group_of

THRESHOLDS = ("0.5", "0.6", "0.7", "0.8", "0.9")


def voc_ap(truth: Annotations, detections: Detections) -> dict[str, float]:
    """By IoU threshold. A detection goes to the object that it overlaps most, and crowds count as `difficult`."""
    found = detections.take(np.lexsort((-detections.scores, detections.label)))
    detection, target = partners(*(group_of(each, len(truth.classes)) for each in (found, truth)))
    ious = box_iou(found.boxes[detection], truth.boxes[target])
    order = np.lexsort((-ious, detection))
    best = order[np.unique(detection[order], return_index=True)[1]]
    totals = np.bincount(truth.label[~truth.crowd], minlength=len(truth.classes))
    scores = {}
    for threshold in THRESHOLDS:
        close = best[ious[best] >= float(threshold)]
        hit, counts = np.zeros(len(found.scores), bool), np.ones(len(found.scores), bool)
        hit[detection[close[np.unique(target[close], return_index=True)[1]]]] = True
        counts[detection[close[truth.crowd[target[close]]]]] = False
        areas = []
        for label in np.flatnonzero(totals):
            own = hit[counts & (found.label == label)]
            precision = own.cumsum() / np.arange(1, len(own) + 1)
            areas.append(np.maximum.accumulate(precision[::-1])[::-1][own].sum() / totals[label])
        scores[threshold] = float(np.mean(areas))
    return scores
