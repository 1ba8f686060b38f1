"""Moving boxes and masks in and out, for the noises that do so. Distances are in pixels, and outward is positive."""

from dataclasses import replace

import numpy as np
import shapely

from noisekit.data import geometry
from noisekit.data.annotations import Annotations, corners, from_corners
from noisekit.data.polygons import Floats

QUARTER_CIRCLE_SEGMENTS = 8  # within 0.11 px of the true arc at 10 px
CORE = 1.0  # px: the side of a box, and the radius of a mask, that no inward move goes past
OUTWARD = np.array([-1, -1, 1, 1])


def move_edges(labels: Annotations, outward: Floats | float) -> Annotations:
    """By (N, 4) distances for left, top, right and bottom, or by one for all."""
    bounds = corners(labels.boxes) + OUTWARD * outward
    lack = np.maximum(np.minimum(labels.boxes[:, 2:], CORE) - (bounds[:, 2:] - bounds[:, :2]), 0)
    return replace(labels, boxes=from_corners(bounds + OUTWARD * np.tile(lack, 2) / 2))


def grow_masks(labels: Annotations, outward: Floats | float, shift: Floats | None = None) -> Annotations:
    """Buffer each mask with round joins, and then move it by its (N, 2) `shift`. No mask vanishes."""
    shapes, outward = labels.shapes(), np.broadcast_to(outward, len(labels))
    inward = outward < 0
    shapes[inward] = shapely.buffer(shapes[inward], 0)  # parts that overlap shrink as one
    grown = shapely.buffer(shapes, outward, quad_segs=QUARTER_CIRCLE_SEGMENTS)
    spent = np.flatnonzero(inward & ~shapely.is_empty(shapes))
    spent = spent[shapely.area(grown[spent]) < np.pi * CORE**2]
    depth = shapely.length(shapely.maximum_inscribed_circle(shapes[spent], 0.05))
    grown[spent] = shapely.buffer(shapes[spent], np.clip(CORE - depth, outward[spent], 0))
    if shift is not None:
        xy, owner = shapely.get_coordinates(grown, return_index=True)
        grown = shapely.make_valid(shapely.set_coordinates(grown, xy + shift[owner]), method="structure")
    return labels.with_shapes(geometry.clip_shapes(grown, labels.sizes))
