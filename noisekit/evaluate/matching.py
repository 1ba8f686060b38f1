"""Which detection finds which object, by COCO's rules. `score` gives only totals, and resampling needs the parts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noisekit.data import masks
from noisekit.data.annotations import SIZE_LIMITS, Annotations, box_iou, box_overlaps
from noisekit.data.checks import MAX_DETECTIONS
from noisekit.data.detections import Detections
from noisekit.data.polygons import Bools, Floats, Ints, partners
from noisekit.evaluate.coco import Subject
from noisekit.evaluate.scores import Kind

IOUS = np.linspace(0.5, 0.95, 10)
AREAS = np.array([[0, 1e10], [0, SIZE_LIMITS[0]], SIZE_LIMITS, [SIZE_LIMITS[1], 1e10]])  # all, then each size
UNMATCHED, HIT, IGNORED = 0, 1, 2


class Matches(NamedTuple):
    """D detections, by class and then from the best score down, and G objects. A is AREAS, and T is IOUS."""

    detections: Detections
    outcome: NDArray[np.int8]  # (D, A, T)
    in_range: Bools  # (D, A) whether it is a false alarm where it is unmatched
    wanted: Bools  # (G, A) whether an object is to be found


def group_of(objects: Annotations | Detections, classes: int) -> Ints:
    return objects.image * classes + objects.label


def _ranks(groups: Ints) -> Ints:
    """Each item's place among those of its group, which are all together."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def _within(areas: Floats) -> Bools:
    return (areas[:, None] >= AREAS[:, 0]) & (areas[:, None] <= AREAS[:, 1])


def match(subject: Subject, kind: Kind) -> Matches:
    truth, found, areas = subject
    groups = group_of(found, len(truth.classes))
    rows = np.lexsort((-found.scores, groups))
    rows = rows[_ranks(groups[rows]) < MAX_DETECTIONS]
    found, areas, groups = found.take(rows), areas[rows], groups[rows]

    detection, target, ious = _close_pairs(Subject(truth, found, areas), kind)
    wanted = _within(truth.area) & ~truth.crowd[:, None]
    outcome = np.full((len(rows), len(AREAS), len(IOUS)), UNMATCHED, np.int8)
    taken = np.zeros((len(truth), len(AREAS), len(IOUS)), bool)
    hopeful, own = np.unique(detection, return_inverse=True)
    turns = _ranks(groups[hopeful])[own]
    for turn in range(turns.max(initial=-1) + 1):  # the best detection of every group, then the second best, ...
        pairs = np.flatnonzero(turns == turn)
        choosers, starts, chooser = np.unique(detection[pairs], return_index=True, return_inverse=True)
        objects = target[pairs]
        free = ~taken[objects] & (ious[pairs, None, None] >= IOUS)
        # A wanted object comes before any other; after that, the later pair has the higher IoU.
        appeal = (
            free * (np.arange(1, len(pairs) + 1)[:, None] + len(pairs) * wanted[objects]).astype(np.int32)[..., None]
        )
        best = np.maximum.reduceat(appeal, starts)
        taken[objects] |= free & (appeal == best[chooser]) & ~truth.crowd[objects, None, None]
        outcome[choosers] = np.select([best > len(pairs), best > 0], [HIT, IGNORED], UNMATCHED)
    order = np.lexsort((-found.scores, found.label))
    return Matches(found.take(order), outcome[order], _within(areas[order]), wanted)


def _close_pairs(subject: Subject, kind: Kind) -> tuple[Ints, Ints, Floats]:
    """The pairs that could match, by detection and then by rising IoU."""
    truth, found, areas = subject
    detection, target = partners(*(group_of(each, len(truth.classes)) for each in (found, truth)))
    if kind == "box":
        ious = box_iou(found.boxes[detection], truth.boxes[target], truth.crowd[target])
    else:
        rles, ious = truth.drawn(), np.zeros(len(target))
        most = box_overlaps(masks.rle_boxes(found.rles)[detection], masks.rle_boxes(rles)[target])
        least_union = np.maximum(areas[detection], masks.rle_areas(rles)[target] * ~truth.crowd[target])
        near = most >= IOUS[0] * least_union
        ious[near] = masks.rle_ious(found.rles[detection[near]], rles[target[near]], truth.crowd[target[near]].tolist())
    close = np.flatnonzero(ious >= IOUS[0])
    close = close[np.lexsort((ious[close], detection[close]))]
    return detection[close], target[close], ious[close]
