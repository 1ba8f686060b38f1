"""What a noise is, and the rules that hold for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from noisekit.data.annotations import Annotations, box_areas, clip_boxes
from noisekit.data.coco import Edit, Field
from noisekit.data.polygons import Bools
from noisekit.errors import InputError
from noisekit.noise.draws import Draws

DECIMALS = 2  # of a pixel, as in COCO's own files


@dataclass(frozen=True)
class Noise(ABC):
    """A noise at one level. A subclass adds its other parameters as fields."""

    level: float

    version: ClassVar[int]  # raise it when the output changes: it is part of every run's digest
    unit: ClassVar[str]  # reads in "each ... of this noise costs"
    unit_level: ClassVar[float] = 1  # how much of the level that is
    suffix: ClassVar[str] = ""  # follows a level in a sentence
    axis: ClassVar[str]  # names the level on a chart
    description: ClassVar[str]  # for a reader of the report
    changes: ClassVar[tuple[Field, ...]] = ("bbox", "segmentation")  # it may also leave objects out
    systematic: ClassVar[bool] = False  # whether `expected` alone explains what it costs
    untangles: ClassVar[bool] = False  # whether its rings never cross or overlap
    max_level: ClassVar[float] = 1000
    smooth_from: ClassVar[float] = 0  # scores may not be interpolated between level 0 and this one

    def __post_init__(self) -> None:
        if not 0 <= self.level <= self.max_level:
            raise InputError(f"The level {self.level:g} is out of range. Use one from 0 to {self.max_level:g}.")

    @abstractmethod
    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        """Noise objects that are no crowds, keeping their order, and their masks inside the image.

        Clipping boxes, rounding and areas are left to the caller.
        """

    def expected(self, labels: Annotations) -> Annotations:
        """Objects moved as `apply` moves them on average, which is the part of a noise that a detector learns."""
        return labels

    @classmethod
    def displaces(cls) -> bool:
        return cls.expected is not Noise.expected

    @classmethod
    def moves_shapes(cls) -> bool:
        return "bbox" in cls.changes or "segmentation" in cls.changes


def _finished(noise: Noise, objects: Annotations, draws: Draws) -> Annotations:
    noised = noise.apply(objects, draws)
    if "bbox" in noise.changes:
        boxes = clip_boxes(noised.boxes.round(DECIMALS), noised.sizes).round(DECIMALS)
        area = np.where(noised.has_mask, noised.area, box_areas(boxes).round(DECIMALS))
        noised = replace(noised, boxes=boxes, area=area)
    if "segmentation" in noise.changes:
        noised = replace(noised, polygons=noised.polygons.with_xy(noised.polygons.xy.round(DECIMALS)))
        measured = noised.measured_areas(untangled=noise.untangles).round(DECIMALS)
        noised = replace(noised, area=np.where(noised.has_mask, measured, noised.area))
    return noised


def noised_chunks(noise: Noise, labels: Annotations, draws: Draws) -> Iterator[Edit]:
    """What the noise does to the objects, in order, a few thousand at a time."""
    if noise.level > 0:
        for chunk in labels.chunks():
            objects = chunk.take(~chunk.crowd) if chunk.crowd.any() else chunk
            yield Edit(objects, _finished(noise, objects, draws), noise.changes)


def add_noise(noise: Noise, labels: Annotations, draws: Draws, *, spare: Bools | bool = False) -> Annotations:
    """All of `labels`, noised. Level 0 changes nothing, and neither crowds nor (N,) `spare` objects ever change."""
    if noise.level == 0:
        return labels
    rows = np.flatnonzero(~(labels.crowd | spare))
    return labels.edited(rows, _finished(noise, labels.take(rows), draws))
