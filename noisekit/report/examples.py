"""Photographs of a few objects, with their clean and noised outlines."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noisekit.data.annotations import SIZES, Annotations, box_iou
from noisekit.report.crops import draw_crop


@dataclass(frozen=True)
class Example:
    """One object at each level."""

    pixels: NDArray[np.uint8]
    by_level: dict[float, Annotations]  # each holds that one object, unless the noise left it out

    @property
    def clean(self) -> Annotations:
        return self.by_level[0]

    @property
    def caption(self) -> str:
        clean = self.clean
        width, height = clean.boxes[0, 2:]
        return f"{clean.classes[clean.label[0]]}, {SIZES[clean.size_bins[0]]} ({width:.0f} × {height:.0f} px)"

    def iou(self, level: float) -> float | None:
        noised = self.by_level[level]
        if not noised:
            return None
        return float(box_iou(self.clean.boxes, noised.boxes)[0])

    def draw_crop(self, level: float) -> bytes:
        """Every level's crop shows the same part of the photograph."""
        noised = self.by_level[level] if level else None
        return draw_crop(self.pixels, self.clean, noised, framed=list(self.by_level.values()))


def choose(labels: Annotations) -> list[int]:
    """The object of middling area in each size bin, preferring those with masks."""
    eligible = ~labels.crowd
    if labels.is_segmented:
        eligible &= labels.has_mask

    chosen = []
    for size in range(len(SIZES)):
        rows = np.flatnonzero(eligible & (labels.size_bins == size))
        if len(rows):
            by_area = rows[np.argsort(labels.area[rows], kind="stable")]
            chosen.append(int(by_area[len(rows) // 2]))
    return chosen
