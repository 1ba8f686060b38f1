"""Which detection finds which object, by COCO's rules. `score` gives only totals, and resampling needs the parts."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from noisekit.data.annotations import SIZE_LIMITS, Annotations
from noisekit.data.detections import Detections
from noisekit.data.polygons import Bools, Floats, Ints, partners
from noisekit.evaluate.caps import detection_cap
from noisekit.evaluate.kinds import KIND_TABLE, Kind, Subject

IOUS = np.linspace(0.5, 0.95, 10)
AREAS = np.array([[0, 1e10], [0, SIZE_LIMITS[0]], SIZE_LIMITS, [SIZE_LIMITS[1], 1e10]])  # all, then each size
UNMATCHED, HIT, IGNORED = range(3)


class Matches(NamedTuple):
    """D detections, by class and then from the best score down, and G objects. A is AREAS, and T is IOUS."""

    detections: Detections
    outcome: NDArray[np.int8]  # (D, A, T)
    in_range: Bools  # (D, A) whether it is a false alarm where it is unmatched
    wanted: Bools  # (G, A) whether an object is to be found


def match(subject: Subject, kind: Kind) -> Matches:
    counted = _best_detections(subject)
    truth, detections, areas = counted
    wanted = _within(truth.area) & ~truth.crowd[:, None]
    outcome = _greedy_outcomes(counted, kind, wanted)
    order = np.lexsort((-detections.scores, detections.label))
    return Matches(detections.take(order), outcome[order], _within(areas[order]), wanted)


def candidate_pairs(truth: Annotations, detections: Detections) -> tuple[Ints, Ints]:
    """The rows of each detection and each object that share their image and class."""
    return partners(_groups(detections, truth), _groups(truth, truth))


def _groups(objects: Annotations | Detections, truth: Annotations) -> Ints:
    """A number for each image and class."""
    return objects.image * len(truth.classes) + objects.label


def _ranks(groups: Ints) -> Ints:
    """Each item's place among those of its group, which are all together."""
    return np.arange(len(groups)) - np.searchsorted(groups, groups)


def _within(areas: Floats) -> Bools:
    return (areas[:, None] >= AREAS[:, 0]) & (areas[:, None] <= AREAS[:, 1])


def _best_detections(subject: Subject) -> Subject:
    """As many of each group as are scored, by group and then from the best score down."""
    truth, detections, areas = subject
    groups = _groups(detections, truth)
    rows = np.lexsort((-detections.scores, groups))
    rows = rows[_ranks(groups[rows]) < detection_cap(truth)]
    return Subject(truth, detections.take(rows), areas[rows])


def _greedy_outcomes(subject: Subject, kind: Kind, wanted: Bools) -> NDArray[np.int8]:
    """(D, A, T) The best detection of every group chooses an object, then the second best, and so on."""
    truth, detections, _ = subject
    detection, target, ious = _close_pairs(subject, kind)
    candidates, candidate_of_pair = np.unique(detection, return_inverse=True)
    turn_of_pair = _ranks(_groups(detections, truth)[candidates])[candidate_of_pair]
    outcome = np.full((len(detections.scores), len(AREAS), len(IOUS)), UNMATCHED, np.int8)
    taken = np.zeros((len(truth), len(AREAS), len(IOUS)), bool)
    for turn in range(turn_of_pair.max(initial=-1) + 1):
        pairs = np.flatnonzero(turn_of_pair == turn)
        choosers, starts, chooser_of_pair = np.unique(detection[pairs], return_index=True, return_inverse=True)
        objects = target[pairs]
        available = ~taken[objects] & (ious[pairs, None, None] >= IOUS)  # (P, A, T)
        # A wanted object comes before any other; after that, the later pair has the higher IoU.
        place = np.arange(1, len(pairs) + 1, dtype=np.int32)[:, None]
        priority = np.where(wanted[objects], place + len(pairs), place)  # (P, A)
        appeal = np.where(available, priority[..., None], 0)
        best = np.maximum.reduceat(appeal, starts)
        chosen = available & (appeal == best[chooser_of_pair])
        taken[objects] |= chosen & ~truth.crowd[objects, None, None]
        outcome[choosers] = np.select([best > len(pairs), best > 0], [HIT, IGNORED], UNMATCHED)
    return outcome


def _close_pairs(subject: Subject, kind: Kind) -> tuple[Ints, Ints, Floats]:
    """The pairs that could match, by detection and then by rising IoU."""
    detection, target = candidate_pairs(subject.truth, subject.detections)
    ious = KIND_TABLE[kind].pair_ious(subject, detection, target, IOUS[0])
    close = np.flatnonzero(ious >= IOUS[0])
    close = close[np.lexsort((ious[close], detection[close]))]
    return detection[close], target[close], ious[close]
