"""The kinds of score. A new one is a row of `KIND_TABLE`, with its name in `Kind` and in `scores.Scores`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from noisekit.data import masks
from noisekit.data.annotations import Annotations, box_areas, box_iou, box_overlaps, corners
from noisekit.data.detections import Detections
from noisekit.data.polygons import Floats, Ints, Polygons
from noisekit.evaluate import federated
from noisekit.evaluate.caps import detection_cap

Kind = Literal["box", "mask"]

RING_OF_CORNERS = [0, 1, 2, 1, 2, 3, 0, 3]  # (left, top, right, bottom) as a polygon's x, y, x, y, ...


class Subject(NamedTuple):
    """What one kind of score is taken on. Every crowd in `truth` is a region to ignore."""

    truth: Annotations
    detections: Detections
    areas: Floats  # of the detections


@dataclass(frozen=True)
class KindOfScore:
    """`subject` gives None where the labels or the detections lack what this kind scores.

    `pair_ious` takes a subject, the rows of P detections, the rows of their P objects, and the least IoU that
    matters. It gives (P,) IoUs, and may give 0 for one below that least.
    """

    name: Kind
    plural: str
    field: str  # of a COCO annotation
    iou_type: Literal["bbox", "segm"]  # hotcoco's
    needs_masks: bool  # in the detections, so that a recipe must learn them
    subject: Callable[[Annotations, Detections], Subject | None]
    pair_ious: Callable[[Subject, Ints, Ints, float], Floats]


def _box_subject(truth: Annotations, detections: Detections) -> Subject:
    return Subject(truth, detections, box_areas(detections.boxes))


def _box_ious(subject: Subject, detection: Ints, target: Ints, least: float) -> Floats:
    truth = subject.truth
    return box_iou(subject.detections.boxes[detection], truth.boxes[target], truth.crowd[target])


def _mask_subject(truth: Annotations, detections: Detections) -> Subject | None:
    """Masks are scored when the truth has some, unless there are detections and none has a mask."""
    masked = detections.take(detections.rles.astype(bool))
    only_boxes_detected = len(detections.rles) > 0 and len(masked.rles) == 0
    if only_boxes_detected or not truth.is_segmented:
        return None
    return Subject(_ignoring_maskless(truth), masked, masks.rle_areas(masked.rles))


def _ignoring_maskless(truth: Annotations) -> Annotations:
    """An object without a mask cannot be hit or missed, so its box is a region to ignore."""
    maskless = np.flatnonzero(~truth.has_mask)
    bounds = corners(truth.boxes[maskless]).clip(0, np.tile(truth.sizes[maskless], 2))
    regions = Polygons.from_lists([ring] for ring in bounds[:, RING_OF_CORNERS].tolist())
    return replace(truth, crowd=truth.crowd | ~truth.has_mask, polygons=truth.polygons.put(maskless, regions))


def _mask_ious(subject: Subject, detection: Ints, target: Ints, least: float) -> Floats:
    """Masks are slow to compare, so pairs whose boxes overlap too little are left at 0."""
    detected_rles = subject.detections.rles
    true_rles = subject.truth.drawn()
    is_crowd = subject.truth.crowd[target]
    most_overlap = box_overlaps(masks.rle_boxes(detected_rles)[detection], masks.rle_boxes(true_rles)[target])
    true_areas = np.where(is_crowd, 0, masks.rle_areas(true_rles)[target])  # a crowd adds nothing to the union
    least_union = np.maximum(subject.areas[detection], true_areas)
    near = most_overlap >= least * least_union
    ious = np.zeros(len(target))
    ious[near] = masks.rle_ious(detected_rles[detection[near]], true_rles[target[near]], is_crowd[near].tolist())
    return ious


_ROWS = (
    KindOfScore(
        name="box",
        plural="boxes",
        field="bbox",
        iou_type="bbox",
        needs_masks=False,
        subject=_box_subject,
        pair_ious=_box_ious,
    ),
    KindOfScore(
        name="mask",
        plural="masks",
        field="segmentation",
        iou_type="segm",
        needs_masks=True,
        subject=_mask_subject,
        pair_ious=_mask_ious,
    ),
)
KIND_TABLE: dict[Kind, KindOfScore] = {row.name: row for row in _ROWS}
KINDS: tuple[Kind, ...] = tuple(KIND_TABLE)


def subjects(truth: Annotations, detections: Detections) -> dict[Kind, Subject]:
    """For each kind that can be scored."""
    truth = replace(truth, detection_cap=detection_cap(truth))  # one for all kinds
    by_kind = {kind: row.subject(truth, detections) for kind, row in KIND_TABLE.items()}
    return {kind: _by_lvis_rules(subject) for kind, subject in by_kind.items() if subject is not None}


def _by_lvis_rules(subject: Subject) -> Subject:
    """It changes nothing for labels without LVIS's fields."""
    truth, detections, areas = subject
    if truth.is_federated:
        rows = federated.judged(truth, detections)
        rows = rows[areas[rows] > 0]
        detections = detections.take(rows)
        areas = areas[rows]
    return Subject(federated.with_unlabelled_regions(truth), detections, areas)
