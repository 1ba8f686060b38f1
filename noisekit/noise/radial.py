"""Gaussian radial noise (Agnew et al. 2023, Algorithm 1 and Eq. 2)."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from noisekit.data import geometry, masks
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Ints, Polygons, ranges, starts_of
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws

TRACE_TOLERANCE = 1.0  # px; leaves a traced mask with about as many vertices as an annotator clicks


@dataclass(frozen=True)
class Radial(Noise):
    """Each vertex moves a random distance away from its part's centroid; σ = `level` pixels.

    The distance is |N(0, σ²)| and the angle θ = |N(μ, 15²)| degrees, where μ is the middle of the vertex's
    quadrant. The box becomes (x - |N(0, 1)|, y - |N(0, 1)|, w + |N(0, σ²)|, h + |N(0, σ²)|).
    """

    version = 1
    unit = "pixel of σ"
    axis = "Radial noise σ (px)"
    description = (
        "Radial noise pushes each corner of each outline outward by a random distance, and enlarges each box "
        "at random, like an annotator with an unsteady hand. The level σ is the spread of that distance; "
        "its mean is 0.8 σ."
    )
    smooth_from = 1  # a box's corner moves by |N(0, 1)| however small σ is

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        sigma = self.level
        boxes = labels.boxes.copy()
        boxes[:, :2] -= np.abs(draws.normal("corner", labels.position)).T
        boxes[:, 2:] += sigma * np.abs(draws.normal("extent", labels.position)).T

        polygons, index = _vertices(labels)
        # Rounded, so that float error in a centroid cannot take a vertex off an axis.
        dx, dy = (polygons.xy - np.repeat(polygons.centroids(), polygons.ring_sizes, axis=0)).round(9).T
        # Algorithm 1's tests in reverse, since on an axis the last that matches wins.
        mu = np.select([(dx >= 0) & (dy <= 0), dy <= 0, dx <= 0], [315, 225, 135], 45)
        z_angle, z_distance = draws.normal("vertex", np.repeat(labels.position, polygons.vertex_counts), index)
        theta = np.radians(np.abs(mu + 15 * z_angle))
        distance = sigma * np.abs(z_distance)
        moved = polygons.xy + np.column_stack([distance * np.cos(theta), distance * np.sin(theta)])
        clipped = np.clip(moved, 0, np.repeat(labels.sizes, polygons.vertex_counts, axis=0))
        return replace(labels.with_masks(polygons.with_xy(clipped)), boxes=boxes)


def _vertices(labels: Annotations) -> tuple[Polygons, Ints]:
    """Each object's vertices, and each vertex's number within its object. RLEs are traced and simplified."""
    rows = labels.rle_rows
    traced = geometry.from_shapes(shapely.simplify(masks.trace(labels.rles[rows]), TRACE_TOLERANCE))
    polygons = labels.polygons.put(rows, traced)
    index = ranges(np.zeros_like(polygons.vertex_counts), polygons.vertex_counts)
    starts = starts_of(polygons.vertex_counts)
    for start, end in zip(starts[rows], starts[rows + 1], strict=True):
        # The slit to a hole passes two points twice. Both passes share a draw, so that it stays shut.
        _, first, same = np.unique(polygons.xy[start:end], axis=0, return_index=True, return_inverse=True)
        index[start:end] = first[same]
    return polygons, index
