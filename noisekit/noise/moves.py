"""Moving boxes and masks in and out, for the noises that do so. Distances are in pixels, and outward is positive."""

from dataclasses import replace

import numpy as np
import shapely

from noisekit.data import geometry
from noisekit.data.annotations import Annotations, corners, from_corners
from noisekit.data.polygons import Floats

QUARTER_CIRCLE_SEGMENTS = 8  # within 0.11 px of the true arc at 10 px
CORE = 1.0  # px: the side of a box, and the radius of a mask, that no inward move goes past
DEPTH_TOLERANCE = 0.05  # px
OUTWARD = np.array([-1, -1, 1, 1])  # for left, top, right and bottom


def move_edges(labels: Annotations, outward: Floats | float) -> Annotations:
    """By (N, 4) distances for left, top, right and bottom, or by one for all."""
    bounds = corners(labels.boxes) + OUTWARD * outward
    sides = bounds[:, 2:] - bounds[:, :2]
    least_sides = np.minimum(labels.boxes[:, 2:], CORE)
    shortfall = np.maximum(least_sides - sides, 0)
    bounds = bounds + OUTWARD * np.tile(shortfall, 2) / 2
    return replace(labels, boxes=from_corners(bounds))


def grow_masks(labels: Annotations, outward: Floats | float, shift: Floats | None = None) -> Annotations:
    """Buffer each mask with round joins, and then move it by its (N, 2) `shift`. No mask vanishes."""
    shapes = labels.shapes()
    outward = np.broadcast_to(outward, len(labels))
    inward = outward < 0
    shapes[inward] = shapely.buffer(shapes[inward], 0)  # parts that overlap shrink as one
    grown = shapely.buffer(shapes, outward, quad_segs=QUARTER_CIRCLE_SEGMENTS)

    shrunk = np.flatnonzero(inward & ~shapely.is_empty(shapes))
    too_small = shrunk[shapely.area(grown[shrunk]) < np.pi * CORE**2]
    grown[too_small] = _shrunk_to_core(shapes[too_small], outward[too_small])
    if shift is not None:
        grown = _shifted(grown, shift)
    return labels.with_shapes(geometry.clip_shapes(grown, labels.sizes))


def _shrunk_to_core(shapes: np.ndarray, outward: Floats) -> np.ndarray:
    """Moved by the negative `outward`, but only as far as leaves a core around each shape's deepest point."""
    depth = shapely.length(shapely.maximum_inscribed_circle(shapes, DEPTH_TOLERANCE))
    return shapely.buffer(shapes, np.clip(CORE - depth, outward, 0))


def _shifted(shapes: np.ndarray, shift: Floats) -> np.ndarray:
    xy, shape_of_vertex = shapely.get_coordinates(shapes, return_index=True)
    moved = shapely.set_coordinates(shapes, xy + shift[shape_of_vertex])
    return shapely.make_valid(moved, method="structure")
