"""Which object of one pass is which of the other, and how the two of a pair differ."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from noisekit.analysis.audit import MIN_IOU
from noisekit.data import image_files, masks
from noisekit.data.annotations import Annotations, box_iou, clip_boxes, corners
from noisekit.data.checks import lacks_area
from noisekit.data.coco import CocoFile
from noisekit.data.polygons import Floats, Ints
from noisekit.errors import InputError
from noisekit.noise.moves import OUTWARD

NEAR = 16  # px: boxes that overlap less are a pair too if no edge is further off, as a sloppy small object's are not
MIN_IOU_RELABELLED = 0.5
SAME_CLASS_BONUS = 0.25


@dataclass(frozen=True)
class Pairs:
    """N objects as each pass drew them. What is said of masks is NaN unless both have one."""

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
    def masks(self) -> Floats:
        """(3, N) IoU; how far the second outline lies outside the first on average; and how far from it."""
        both, measures = self.first.has_mask & self.second.has_mask, np.full((3, len(self)), np.nan)
        sides = self.first.take(both), self.second.take(both)
        rles = [side.drawn() for side in sides]
        iou, (old, new) = masks.rle_ious(*rles), map(masks.rle_areas, rles)
        outline = np.mean([shapely.length(shapely.buffer(side.shapes(), 0)) for side in sides], axis=0).clip(1)
        iou[old + new == 0] = 1
        measures[:, both] = iou, (new - old) / outline, (old + new) * (1 - iou) / (1 + iou) / outline
        return measures


@dataclass(frozen=True)
class Comparison:
    """Of the objects in the images that both passes list, less crowds. All share their images and classes."""

    matched: Pairs
    relabelled: Pairs
    missing: Annotations  # from the second pass
    extra: Annotations  # in it
    unshared_images: tuple[int, int]  # of each pass


def compare_passes(first: CocoFile, second: CocoFile, min_iou: float = MIN_IOU) -> Comparison:
    reference, other = _on_shared_images(first, second)
    rows, partners = _assign(reference, other, min_iou)
    same = reference.label[rows] == other.label[partners]
    return Comparison(
        matched=Pairs(reference.take(rows[same]), other.take(partners[same])),
        relabelled=Pairs(reference.take(rows[~same]), other.take(partners[~same])),
        missing=reference.take(np.delete(np.arange(len(reference)), rows)),
        extra=other.take(np.delete(np.arange(len(other)), partners)),
        unshared_images=(len(first.labels.images) - len(other.images), len(second.labels.images) - len(other.images)),
    )


def _on_shared_images(first: CocoFile, second: CocoFile) -> tuple[Annotations, Annotations]:
    for file in (first, second):
        if repeated := [
            name for name, count in Counter(each.file_name for each in file.labels.images).items() if count > 1
        ]:
            raise InputError(f"{file.name} lists {repeated[0]!r} under two ids. An audit goes by name, so merge them.")
    index = {image.file_name: number for number, image in enumerate(first.labels.images)}
    names, errors = image_files.match_files(second.labels.images, index, first.name, optional=True)
    if errors or not any(names):
        example = " and ".join(repr(file.labels.images[0].file_name) for file in (first, second) if file.labels.images)
        raise InputError(errors[0] if errors else f"{first.name} and {second.name} share no image name: {example}.")
    numbers = np.array([index[name] if name else -1 for name in names])
    for image, own in (
        (image, first.labels.images[n]) for image, n in zip(second.labels.images, numbers, strict=True) if n >= 0
    ):
        if (image.width, image.height) != (own.width, own.height):
            raise InputError(
                f"{own.file_name!r} is {own.width}x{own.height} in {first.name}, and {image.width}x{image.height} "
                f"in {second.name}. Export both at one size."
            )
    named = [set(file.labels.classes) for file in (first, second)]
    if all(named) and not named[0] & named[1]:
        listed = " against ".join(", ".join(sorted(own)[:5]) for own in named)
        raise InputError(f"{first.name} and {second.name} share no class name: {listed}. Name the classes alike.")
    other = second.labels.take(numbers[second.labels.image] >= 0)
    other = replace(other, images=first.labels.images, image=numbers[other.image])
    shared, classes = np.isin(np.arange(len(index)), numbers), sorted({*first.labels.classes, *other.classes})

    def objects(labels: Annotations) -> Annotations:
        labels = labels.take(~labels.crowd & ~lacks_area(labels)).with_images(shared).with_classes(classes)
        return replace(labels, boxes=clip_boxes(labels.boxes, labels.sizes))

    return objects(first.labels), objects(other)


def _assign(first: Annotations, second: Annotations, min_iou: float) -> tuple[Ints, Ints]:
    """The pairs that overlap best in all, as rising rows of the first and their partners."""
    stride = 1 + max(image.width for image in first.images)  # lays the images side by side

    def rectangles(labels: Annotations) -> np.ndarray:
        return shapely.box(*(corners(labels.boxes) + np.outer(labels.image, [stride, 0, stride, 0])).T)

    rows, partners = shapely.STRtree(rectangles(second)).query(rectangles(first))
    iou, same = box_iou(first.boxes[rows], second.boxes[partners]), first.label[rows] == second.label[partners]
    near = (iou > 0) & (np.abs(corners(first.boxes[rows]) - corners(second.boxes[partners])) <= NEAR).all(axis=1)
    allowed = np.where(same, (iou >= min_iou) | near, iou >= max(min_iou, MIN_IOU_RELABELLED))
    rows, partners, gains = rows[allowed], partners[allowed], (iou**2 + SAME_CLASS_BONUS * same)[allowed]

    size = len(first) + len(second) + 1
    groups = connected_components(coo_array((gains, (rows, len(first) + partners)), (size, size)))[1][rows]
    alone = np.bincount(groups)[groups] == 1
    chosen, rivals = [np.flatnonzero(alone)], np.flatnonzero(~alone)
    rivals = rivals[np.argsort(groups[rivals], kind="stable")]
    for links in np.split(rivals, np.flatnonzero(np.diff(groups[rivals])) + 1) if len(rivals) else ():
        across, down = (np.unique(side[links], return_inverse=True)[1] for side in (rows, partners))
        table = np.full((across.max() + 1, down.max() + 1), -1)
        table[across, down] = links
        best = table[linear_sum_assignment(np.where(table < 0, 0, gains[table]), maximize=True)]
        chosen.append(best[best >= 0])
    picked = np.concatenate(chosen)
    picked = picked[np.argsort(rows[picked])]
    return rows[picked], partners[picked]
