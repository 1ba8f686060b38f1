"""Repairs that need an object's geometry. Each is counted."""

from collections import Counter
from dataclasses import replace

import numpy as np

from noisekit.data import geometry
from noisekit.data.annotations import Annotations, box_areas
from noisekit.data.polygons import Bools, Floats, Polygons

# Cutting a ring moves its edges by a rounding error, so small overshoots stay, and score as in pycocotools.
OVERSHOOT = 1.0
# How far a stated area may be from the measured one: this share of it, plus this many pixels
AREA_SLACK_SHARE = 0.02
AREA_SLACK_PIXELS = 1


def repair(labels: Annotations, repairs: Counter[str]) -> Annotations:
    """Fill in and correct objects as they were read, where NaN marks a box or an area that was not given."""
    labels = _clip_polygons(labels, repairs)
    labels = _repair_boxes(labels, repairs)
    labels = _drop_boxless(labels, repairs)
    return _repair_areas(labels, repairs)


def clip_rings(rings: list[list[float]], width: float, height: float) -> list[list[float]]:
    """One object's rings, cut at the border where they leave the image."""
    size = np.array([width, height])
    clipped = []
    for ring in rings:
        xy = np.reshape(ring, (-1, 2))
        if (xy < -OVERSHOOT).any() or (xy > size + OVERSHOOT).any():
            xy = geometry.clip_ring(xy, size)
        if len(xy) > 2:
            clipped.append(xy.ravel().tolist())
    return clipped


def _clip_polygons(labels: Annotations, repairs: Counter[str]) -> Annotations:
    bounds = labels.polygons.bounds()
    leaves_image = (bounds[:, :2] < -OVERSHOOT) | (bounds[:, 2:] > labels.sizes + OVERSHOOT)
    rows = np.flatnonzero(leaves_image.any(axis=1))
    repairs["polygons that left the image, cut at its border"] += len(rows)
    objects = zip(labels.polygons.take(rows).to_lists(), labels.sizes[rows], strict=True)
    clipped = Polygons.from_lists(clip_rings(rings, width, height) for rings, (width, height) in objects)
    return replace(labels, polygons=labels.polygons.put(rows, clipped))


def _repair_boxes(labels: Annotations, repairs: Counter[str]) -> Annotations:
    corner = labels.boxes[:, :2]
    extent = labels.boxes[:, 2:]
    repairs["boxes with a negative width or height, turned round"] += int((extent < 0).any(axis=1).sum())
    boxes = np.hstack([corner + np.minimum(extent, 0), np.abs(extent)])
    has_area = box_areas(boxes) > 0  # false for NaN too
    rows = np.flatnonzero(labels.has_mask & ~has_area)
    repairs["boxes that were missing or had no area, taken from their masks"] += len(rows)
    boxes[rows] = labels.take(rows).mask_boxes()
    return replace(labels, boxes=boxes)


def _drop_boxless(labels: Annotations, repairs: Counter[str]) -> Annotations:
    boxless = np.isnan(labels.boxes[:, 0])
    repairs["objects with neither a box nor a mask, left out"] += int(boxless.sum())
    return labels.take(~boxless) if boxless.any() else labels


def _areas_agree(stated: Floats, measured: Floats) -> Bools:
    return np.isclose(stated, measured, rtol=AREA_SLACK_SHARE, atol=AREA_SLACK_PIXELS)


def _repair_areas(labels: Annotations, repairs: Counter[str]) -> Annotations:
    """A stated area stands if it is the mask's, by COCO's formula or by a count of pixels.

    Without a mask it stands if it fits in the box, since it may be that of a mask that was stripped.
    A crowd's area decides nothing, and stands too. So do LVIS's, since its own scorer bins the objects by them.
    """
    stated = labels.area
    is_stated = stated > 0
    fits_box = stated <= box_areas(labels.boxes) + AREA_SLACK_PIXELS
    fits_mask = labels.crowd | _areas_agree(stated, labels.polygons.shoelace_areas())
    stands = is_stated & (np.where(labels.has_mask, fits_mask, fits_box) | labels.is_federated)
    doubtful = np.flatnonzero(~stands)
    measured = labels.take(doubtful).measured_areas()
    wrong = ~(is_stated[doubtful] & _areas_agree(stated[doubtful], measured))
    repairs["areas that were missing or not the object's, measured"] += int(wrong.sum())
    area = stated.copy()
    area[doubtful[wrong]] = measured[wrong]
    return replace(labels, area=area)
