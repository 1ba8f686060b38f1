"""Which object of one pass is which of the other."""

from typing import NamedTuple

import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from noisekit.data import polygons
from noisekit.data.annotations import Annotations, box_iou, corners
from noisekit.data.polygons import Floats, Ints

NEAR = 16  # px: boxes that overlap less are a pair too if no edge is further off, as a sloppy small object's are not
MIN_IOU_RELABELLED = 0.5
SAME_CLASS_BONUS = 0.25
SAME_SIZE = 0.1  # the most that the logarithms of two sides may differ by
NO_CANDIDATE = -1


class _Candidates(NamedTuple):
    """M pairs of objects that could be the same one."""

    rows: Ints  # in the first pass
    partners: Ints  # in the second
    gains: Floats


def match_objects(first: Annotations, second: Annotations, min_iou: float) -> tuple[Ints, Ints]:
    """The pairs that overlap best in all, as rising rows of the first and their partners."""
    return _best_pairs(_candidates(first, second, min_iou), len(first), len(second))


def match_strays(missing: Annotations, extra: Annotations, matched: Annotations) -> tuple[Ints, Ints]:
    """The same for objects that were left over, of which two may be one object that is far out of place.

    Such two share an image and a class, and overlap or are of one size. Among cells or goods on a shelf, a size says
    nothing: it counts only if no `matched` object there has it too.
    """
    rows, partners, likeness = _alike(missing, extra)
    rivalled, _, rival_likeness = _alike(missing, matched)
    likeness[np.isin(rows, rivalled[rival_likeness > 0])] = 0
    iou = box_iou(missing.boxes[rows], extra.boxes[partners])
    allowed = (iou > 0) | (likeness > 0)
    gains = 1 + iou + likeness
    return _best_pairs(_Candidates(rows[allowed], partners[allowed], gains[allowed]), len(missing), len(extra))


def _alike(first: Annotations, second: Annotations) -> tuple[Ints, Ints, Floats]:
    """Every pair that shares an image and a class, and how alike their sizes are: 0 if they differ."""
    classes = len(first.classes)
    rows, partners = polygons.partners(first.image * classes + first.label, second.image * classes + second.label)
    side_ratios = first.boxes[rows, 2:].clip(1) / second.boxes[partners, 2:].clip(1)
    return rows, partners, np.maximum(SAME_SIZE - np.abs(np.log(side_ratios)).max(axis=1), 0)


def _best_pairs(candidates: _Candidates, first_count: int, second_count: int) -> tuple[Ints, Ints]:
    groups = _groups(candidates, first_count, second_count)
    is_alone = np.bincount(groups)[groups] == 1

    winners = [np.flatnonzero(is_alone)]
    for rivals in _split_by_group(np.flatnonzero(~is_alone), groups):
        winners.append(_best_assignment(candidates, rivals))
    chosen = np.concatenate(winners)
    chosen = chosen[np.argsort(candidates.rows[chosen])]
    return candidates.rows[chosen], candidates.partners[chosen]


def _candidates(first: Annotations, second: Annotations, min_iou: float) -> _Candidates:
    rows, partners = _touching(first, second)
    boxes = first.boxes[rows]
    partner_boxes = second.boxes[partners]
    iou = box_iou(boxes, partner_boxes)
    same_class = first.label[rows] == second.label[partners]

    edge_gaps = np.abs(corners(boxes) - corners(partner_boxes))
    is_near = (iou > 0) & (edge_gaps <= NEAR).all(axis=1)
    allowed = np.where(same_class, (iou >= min_iou) | is_near, iou >= max(min_iou, MIN_IOU_RELABELLED))
    gains = iou**2 + np.where(same_class, SAME_CLASS_BONUS, 0)
    return _Candidates(rows[allowed], partners[allowed], gains[allowed])


def _touching(first: Annotations, second: Annotations) -> Ints:
    """(2, M) rows of the first and of the second whose boxes touch. One tree holds all images, laid side by side."""
    stride = 1 + max(image.width for image in first.images)

    def rectangles(labels: Annotations) -> np.ndarray:
        bounds = corners(labels.boxes) + np.outer(labels.image, [stride, 0, stride, 0])
        return shapely.box(*bounds.T)

    return shapely.STRtree(rectangles(second)).query(rectangles(first))


def _groups(candidates: _Candidates, first_count: int, second_count: int) -> Ints:
    """(M,) a number for each candidate, which it shares with those that compete with it, directly or not."""
    nodes = first_count + second_count + 1
    links = (candidates.rows, first_count + candidates.partners)
    _, group_of_node = connected_components(coo_array((candidates.gains, links), (nodes, nodes)))
    return group_of_node[candidates.rows]


def _split_by_group(contested: Ints, groups: Ints) -> list[Ints]:
    if not len(contested):
        return []
    contested = contested[np.argsort(groups[contested], kind="stable")]
    starts = np.flatnonzero(np.diff(groups[contested])) + 1
    return np.split(contested, starts)


def _best_assignment(candidates: _Candidates, rivals: Ints) -> Ints:
    """Of one group's candidates, those that gain most in all, with no object used twice."""
    _, table_rows = np.unique(candidates.rows[rivals], return_inverse=True)
    _, table_columns = np.unique(candidates.partners[rivals], return_inverse=True)
    table = np.full((table_rows.max() + 1, table_columns.max() + 1), NO_CANDIDATE)
    table[table_rows, table_columns] = rivals
    gains = np.where(table == NO_CANDIDATE, 0, candidates.gains[table])
    assigned = table[linear_sum_assignment(gains, maximize=True)]
    return assigned[assigned != NO_CANDIDATE]
