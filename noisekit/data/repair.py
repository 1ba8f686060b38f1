"""Repairs that need an object's geometry. Each is counted."""

from collections import Counter
from dataclasses import replace

import numpy as np

from noisekit.data import geometry
from noisekit.data.annotations import Annotations, box_areas
from noisekit.data.polygons import Polygons

# Cutting a ring moves its edges by a rounding error, so small overshoots stay, and score as in pycocotools.
OVERSHOOT = 1.0


def repair(labels: Annotations, repairs: Counter[str]) -> Annotations:
    """Fill in and correct objects as they were read, where NaN marks a box or an area that was not given."""
    labels = _boxes(_clip_polygons(labels, repairs), repairs)
    nothing = np.isnan(labels.boxes[:, 0])
    repairs["objects with neither a box nor a mask, left out"] += int(nothing.sum())
    return _areas(labels.take(~nothing) if nothing.any() else labels, repairs)


def clip_rings(rings: list[list[float]], width: float, height: float) -> list[list[float]]:
    """One object's rings, cut at the border where they leave the image."""
    size, clipped = np.array([width, height]), []
    for ring in rings:
        xy = np.reshape(ring, (-1, 2))
        if (xy < -OVERSHOOT).any() or (xy > size + OVERSHOOT).any():
            xy = geometry.clip_ring(xy, size)
        if len(xy) > 2:
            clipped.append(xy.ravel().tolist())
    return clipped


def _clip_polygons(labels: Annotations, repairs: Counter[str]) -> Annotations:
    bounds = labels.polygons.bounds()
    rows = np.flatnonzero(((bounds[:, :2] < -OVERSHOOT) | (bounds[:, 2:] > labels.sizes + OVERSHOOT)).any(axis=1))
    repairs["polygons that left the image, cut at its border"] += len(rows)
    objects = zip(labels.polygons.take(rows).to_lists(), labels.sizes[rows], strict=True)
    clipped = Polygons.from_lists(clip_rings(rings, *size) for rings, size in objects)
    return replace(labels, polygons=labels.polygons.put(rows, clipped))


def _boxes(labels: Annotations, repairs: Counter[str]) -> Annotations:
    corner, extent = labels.boxes[:, :2], labels.boxes[:, 2:]
    repairs["boxes with a negative width or height, turned round"] += int((extent < 0).any(axis=1).sum())
    boxes = np.hstack([corner + np.minimum(extent, 0), np.abs(extent)])
    rows = np.flatnonzero(labels.has_mask & ~(box_areas(boxes) > 0))
    repairs["boxes that were missing or had no area, taken from their masks"] += len(rows)
    boxes[rows] = labels.take(rows).mask_boxes()
    return replace(labels, boxes=boxes)


def _areas(labels: Annotations, repairs: Counter[str]) -> Annotations:
    """A stated area stands if it is the mask's, by COCO's formula or by a count of pixels.

    Without a mask it stands if it fits in the box, since it may be that of a mask that was stripped.
    A crowd's area decides nothing, and stands too.
    """
    stated = labels.area
    fits_box = (stated > 0) & (stated <= box_areas(labels.boxes) + 1)
    is_cocos = (stated > 0) & (labels.crowd | np.isclose(stated, labels.polygons.shoelace_areas(), 0.02, 1))
    rows = np.flatnonzero(~np.where(labels.has_mask, is_cocos, fits_box))
    measured = labels.take(rows).measured_areas()
    wrong = ~((stated[rows] > 0) & np.isclose(stated[rows], measured, rtol=0.02, atol=1))
    repairs["areas that were missing or not the object's, measured"] += int(wrong.sum())
    area = stated.copy()
    area[rows[wrong]] = measured[wrong]
    return replace(labels, area=area)
