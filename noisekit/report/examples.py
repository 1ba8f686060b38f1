"""Photographs of a few objects, with their clean and noised outlines."""

import io
from dataclasses import dataclass

import numpy as np
import PIL.Image
import PIL.ImageDraw
import shapely
from numpy.typing import NDArray

from noisekit.data import geometry
from noisekit.data.annotations import SIZES, Annotations, box_iou, corners
from noisekit.data.polygons import Floats

SIDE = 280  # px, for a cell half as wide on a dense screen
OVERSAMPLE = 2
CLEAN, NOISED = (0, 229, 255), (255, 196, 0)


@dataclass(frozen=True)
class Example:
    """One object at each level."""

    pixels: NDArray[np.uint8]
    by_level: dict[float, Annotations]  # each holds that one object

    @property
    def clean(self) -> Annotations:
        return self.by_level[0]

    @property
    def caption(self) -> str:
        clean = self.clean
        width, height = clean.boxes[0, 2:]
        return f"{clean.classes[clean.label[0]]}, {SIZES[clean.size_bins[0]]} ({width:.0f} × {height:.0f} px)"

    def iou(self, level: float) -> float:
        return float(box_iou(self.clean.boxes, self.by_level[level].boxes)[0])

    def photograph(self, level: float) -> bytes:
        bounds = np.vstack([corners(labels.boxes) for labels in self.by_level.values()])
        low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
        span = 1.2 * (high - low).max() + 4
        origin, side = (low + high - span) / 2, SIDE * OVERSAMPLE
        canvas = PIL.Image.fromarray(self.pixels).transform(
            (side, side),
            PIL.Image.Transform.EXTENT,
            (*origin, *(origin + span)),
            PIL.Image.Resampling.BICUBIC,
            fillcolor=(60, 60, 60),
        )
        pen = PIL.ImageDraw.Draw(canvas)
        for labels, colour in [(self.clean, CLEAN), *([(self.by_level[level], NOISED)] if level else [])]:
            box = corners(labels.boxes)[0][[0, 1, 2, 1, 2, 3, 0, 3, 0, 1]].reshape(-1, 2)
            for line, width in [(box, 3), *((ring, 5) for ring in _boundary(labels))]:
                pen.line(((line - origin) * side / span).ravel().tolist(), fill=colour, width=width, joint="curve")
        buffer = io.BytesIO()
        canvas.reduce(OVERSAMPLE).save(buffer, "JPEG", quality=88, subsampling=0)
        return buffer.getvalue()


def _boundary(labels: Annotations) -> list[Floats]:
    """The edges of the area that one object covers, which leaves out the slits to its holes."""
    area = shapely.buffer(geometry.to_shapes(labels.outlines()), 0)
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]


def choose(labels: Annotations) -> list[int]:
    """The object of middling area in each size bin, preferring those with masks."""
    eligible = ~labels.crowd & (labels.has_mask | (not labels.is_segmented))
    bins = [np.flatnonzero(eligible & (labels.size_bins == size)) for size in range(len(SIZES))]
    return [int(rows[np.argsort(labels.area[rows], kind="stable")[len(rows) // 2]]) for rows in bins if len(rows)]
