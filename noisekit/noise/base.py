"""What a noise is, and the rules that hold for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from noisekit.data.annotations import Annotations, clip_boxes
from noisekit.errors import InputError
from noisekit.noise.draws import Draws

DECIMALS = 2  # of a pixel, as in COCO's own files


@dataclass(frozen=True)
class Noise(ABC):
    """A noise at one level. A subclass adds its other parameters as fields."""

    level: float

    version: ClassVar[int]  # raise it when the output changes: it is part of every run's digest
    unit: ClassVar[str]  # reads in "each ... of this noise costs"
    axis: ClassVar[str]  # names the level on a chart
    description: ClassVar[str]  # for a reader of the report
    untangles: ClassVar[bool] = False  # whether its rings never cross or overlap
    max_level: ClassVar[float] = 1000
    smooth_from: ClassVar[float] = 0  # scores may not be interpolated between level 0 and this one

    def __post_init__(self) -> None:
        if not 0 <= self.level <= self.max_level:
            raise InputError(f"The level {self.level:g} is out of range. Use one from 0 to {self.max_level:g}.")

    @abstractmethod
    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        """Move the boxes and masks of objects that are no crowds, keeping masks inside the image.

        Clipping boxes, rounding and areas are left to the caller.
        """


def _finished(noise: Noise, objects: Annotations, draws: Draws) -> Annotations:
    noised = noise.apply(objects, draws)
    noised = replace(
        noised,
        boxes=clip_boxes(noised.boxes.round(DECIMALS), objects.sizes).round(DECIMALS),
        polygons=noised.polygons.with_xy(noised.polygons.xy.round(DECIMALS)),
    )
    return replace(noised, area=noised.measured_areas(untangled=noise.untangles).round(DECIMALS))


def noised_chunks(noise: Noise, labels: Annotations, draws: Draws) -> Iterator[Annotations]:
    """The objects that the noise changes, in order, a few thousand at a time."""
    if noise.level > 0:
        for chunk in labels.chunks():
            yield _finished(noise, chunk.take(~chunk.crowd), draws)


def add_noise(noise: Noise, labels: Annotations, draws: Draws) -> Annotations:
    """All of `labels`, noised. Level 0 changes nothing, and crowds never change."""
    if noise.level == 0:
        return labels
    rows = np.flatnonzero(~labels.crowd)
    return labels.put(rows, _finished(noise, labels.take(rows), draws))
