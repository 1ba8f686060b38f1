"""Gaussian radial noise (Agnew et al. 2023, Algorithm 1 and Eq. 2)."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from noisekit.data import geometry, masks
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats, Ints, Polygons, ranges, starts_of
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws

TRACE_TOLERANCE = 1.0  # px; leaves a traced mask with about as many vertices as an annotator clicks
ANGLE_SPREAD = 15  # degrees
MEAN_ABSOLUTE = np.sqrt(2 / np.pi)  # of N(0, 1)

Draw = Floats | float


@dataclass(frozen=True)
class Radial(Noise):
    """Each vertex moves a random distance away from its part's centroid; σ = `level` pixels.

    The distance is |N(0, σ²)| and the angle θ = |N(μ, 15²)| degrees, where μ is the middle of the vertex's
    quadrant. The box becomes (x - |N(0, 1)|, y - |N(0, 1)|, w + |N(0, σ²)|, h + |N(0, σ²)|).
    """

    name = "radial"
    version = 1
    unit = "pixel of σ"
    suffix = " px"
    axis = "Radial noise σ (px)"
    description = (
        "Radial noise pushes each corner of each outline outward by a random distance, and enlarges each box "
        "at random, like an annotator with an unsteady hand. The level σ is the spread of that distance; "
        "its mean is 0.8 σ."
    )
    systematic = True
    smooth_from = 1  # a box's corner moves by |N(0, 1)| however small σ is

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        corner = np.abs(draws.normal("corner", labels.position)).T
        extent = np.abs(draws.normal("extent", labels.position)).T
        polygons, vertex_numbers = _vertices(labels)
        positions = np.repeat(labels.position, polygons.vertex_counts)
        angle, distance = draws.normal("vertex", positions, vertex_numbers)
        return self._moved(labels, polygons, corner, extent, angle, np.abs(distance))

    def expected(self, labels: Annotations) -> Annotations:
        polygons, _ = _vertices(labels)
        along_mu = MEAN_ABSOLUTE * np.exp(-(np.radians(ANGLE_SPREAD) ** 2) / 2)
        return self._moved(labels, polygons, corner=MEAN_ABSOLUTE, extent=MEAN_ABSOLUTE, angle=0, distance=along_mu)

    def _moved(
        self, labels: Annotations, polygons: Polygons, corner: Draw, extent: Draw, angle: Draw, distance: Draw
    ) -> Annotations:
        """`angle` is from N(0, 1), and the other draws from |N(0, 1)|."""
        sigma = self.level
        boxes = np.hstack([labels.boxes[:, :2] - corner, labels.boxes[:, 2:] + sigma * extent])

        theta = np.radians(np.abs(_quadrant_middles(polygons) + ANGLE_SPREAD * angle))
        pixels = sigma * distance
        moved = polygons.xy + np.column_stack([pixels * np.cos(theta), pixels * np.sin(theta)])
        image_sizes = np.repeat(labels.sizes, polygons.vertex_counts, axis=0)
        clipped = np.clip(moved, 0, image_sizes)
        return replace(labels.with_masks(polygons.with_xy(clipped)), boxes=boxes)


def _quadrant_middles(polygons: Polygons) -> Ints:
    """(V,) μ for each vertex, in degrees."""
    centroids = np.repeat(polygons.centroids(), polygons.ring_sizes, axis=0)
    # Rounded, so that float error in a centroid cannot take a vertex off an axis.
    dx, dy = (polygons.xy - centroids).round(9).T
    # Algorithm 1's tests in reverse, since on an axis the last that matches wins.
    return np.select([(dx >= 0) & (dy <= 0), dy <= 0, dx <= 0], [315, 225, 135], default=45)


def _vertices(labels: Annotations) -> tuple[Polygons, Ints]:
    """Each object's vertices, and each vertex's number within its object. RLEs are traced and simplified."""
    rows = labels.rle_rows
    traced = shapely.simplify(masks.trace(labels.rles[rows]), TRACE_TOLERANCE)
    polygons = labels.polygons.put(rows, geometry.from_shapes(traced))
    numbers = ranges(np.zeros_like(polygons.vertex_counts), polygons.vertex_counts)
    starts = starts_of(polygons.vertex_counts)
    for start, end in zip(starts[rows], starts[rows + 1], strict=True):
        # The slit to a hole passes two points twice. Both passes share a draw, so that it stays shut.
        _, first_visit, point = np.unique(polygons.xy[start:end], axis=0, return_index=True, return_inverse=True)
        numbers[start:end] = first_visit[point]
    return polygons, numbers
