"""Two passes as pairs of objects, and how the two of a pair differ."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from noisekit.analysis.audit import MIN_IOU
from noisekit.analysis.audit.matching import match_objects
from noisekit.analysis.audit.shared_images import audited_objects, on_shared_images
from noisekit.data import masks, polygons
from noisekit.data.annotations import Annotations, box_iou, corners
from noisekit.data.coco import CocoFile
from noisekit.data.polygons import Bools, Floats, Ints
from noisekit.noise.moves import OUTWARD

IN_A_CROWD = 0.5  # of a box's area, as in COCO's AP50


class MaskMeasures(NamedTuple):
    """Each is (N,), and NaN unless both passes have a mask."""

    iou: Floats
    bias: Floats  # px: how far the second outline lies outside the first, on average
    distance: Floats  # px: how far from the first, on either side


@dataclass(frozen=True)
class Pairs:
    """N objects as each pass drew them."""

    first: Annotations
    second: Annotations

    def __len__(self) -> int:
        return len(self.first)

    @cached_property
    def box_iou(self) -> Floats:
        return box_iou(self.first.boxes, self.second.boxes)

    @cached_property
    def edges(self) -> Floats:
        """(N, 4) how far outside the first box's left, top, right and bottom the second's are, in pixels."""
        return OUTWARD * (corners(self.second.boxes) - corners(self.first.boxes))

    @cached_property
    def masks(self) -> MaskMeasures:
        both = self.first.has_mask & self.second.has_mask
        measures = np.full((len(MaskMeasures._fields), len(self)), np.nan)
        measures[:, both] = _measure_masks(self.first.take(both), self.second.take(both))
        return MaskMeasures(*measures)

    @cached_property
    def have_masks(self) -> Bools:
        """(N,) whether a pair's masks were measured."""
        return ~np.isnan(self.masks.iou)


def _measure_masks(first: Annotations, second: Annotations) -> MaskMeasures:
    first_rles = first.drawn()
    second_rles = second.drawn()
    first_area = masks.rle_areas(first_rles)
    second_area = masks.rle_areas(second_rles)
    iou = masks.rle_ious(first_rles, second_rles)
    iou[first_area + second_area == 0] = 1

    perimeter = np.mean([_perimeters(first), _perimeters(second)], axis=0).clip(1)
    area_in_only_one = (first_area + second_area) * (1 - iou) / (1 + iou)
    return MaskMeasures(iou=iou, bias=(second_area - first_area) / perimeter, distance=area_in_only_one / perimeter)


def _perimeters(labels: Annotations) -> Floats:
    return shapely.length(shapely.buffer(labels.shapes(), 0))


@dataclass(frozen=True)
class Comparison:
    """Of the objects in the images that both passes list, less crowds. All share their images and classes."""

    matched: Pairs
    relabelled: Pairs
    missing: Annotations  # from the second pass
    extra: Annotations  # in it
    unshared_images: tuple[int, int]  # of each pass
    image_numbers: Ints  # each shared image's place among all of the first pass's
    unlisted: Annotations  # the first pass's objects in the images that the second does not list, by those places


def compare_passes(first: CocoFile, second: CocoFile, min_iou: float = MIN_IOU) -> Comparison:
    reference, other, is_shared = on_shared_images(first, second)
    rows, partners = match_objects(reference, other, min_iou)
    same_class = reference.label[rows] == other.label[partners]
    shared_images = len(other.images)
    unlisted = first.labels.take(~is_shared[first.labels.image])
    extra = other.take(np.delete(np.arange(len(other)), partners))
    return Comparison(
        matched=Pairs(reference.take(rows[same_class]), other.take(partners[same_class])),
        relabelled=Pairs(reference.take(rows[~same_class]), other.take(partners[~same_class])),
        missing=reference.take(np.delete(np.arange(len(reference)), rows)),
        extra=extra.take(~_may_be_unlabelled(extra, first.labels.with_images(is_shared))),
        unshared_images=(len(first.labels.images) - shared_images, len(second.labels.images) - shared_images),
        image_numbers=np.flatnonzero(is_shared),
        unlisted=audited_objects(unlisted).with_classes(reference.classes),
    )


def _may_be_unlabelled(extra: Annotations, reference: Annotations) -> Bools:
    """(N,) whether the reference says that it left such objects out: within a crowd, or by LVIS's fields."""
    reference = reference.with_classes(extra.classes)
    crowds = reference.take(reference.crowd)
    classes = len(extra.classes)
    rows, of_crowds = polygons.partners(extra.image * classes + extra.label, crowds.image * classes + crowds.label)
    inside = box_iou(extra.boxes[rows], crowds.boxes[of_crowds], np.ones(len(rows), bool))
    is_excused = np.isin(np.arange(len(extra)), rows[inside >= IN_A_CROWD])

    is_present = np.isin(extra.image * classes + extra.label, reference.image * classes + reference.label)
    for row, (number, label) in enumerate(zip(extra.image, extra.label, strict=True)):
        image = reference.images[number]
        name = extra.classes[label]
        was_sought = image.absent is None or name in image.absent or is_present[row]
        is_excused[row] |= name in image.partial or not was_sought
    return is_excused
