"""What a noise is, and the rules that hold for all of them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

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

    name: ClassVar[str]  # in sweep files and commands
    unit: ClassVar[str]  # reads in "each ... of this noise costs"
    unit_level: ClassVar[float] = 1  # how much of the level that is
    suffix: ClassVar[str] = ""  # follows a level in a sentence
    axis: ClassVar[str]  # names the level on a chart
    description: ClassVar[str]  # for a reader of the report
    systematic: ClassVar[bool] = False  # whether `expected` alone explains what it costs
    untangles: ClassVar[bool] = False  # whether its rings never cross or overlap
    max_level: ClassVar[float] = 1000

    def __post_init__(self) -> None:
        if not 0 <= self.level <= self.max_level:
            raise InputError(f"The level {self.level:g} is out of range. Use one from 0 to {self.max_level:g}.")

    def at(self, level: float) -> Self:
        return replace(self, level=float(level))

    # The answers below may depend on a noise's parameters, but not on its level. A plain noise assigns constants.

    @property
    @abstractmethod
    def version(self) -> int:
        """Raise it when the output changes: it is part of every run's digest."""

    @property
    def changes(self) -> tuple[Field, ...]:
        """The fields of an object that it changes. It may also leave objects out."""
        return ("bbox", "segmentation")

    @property
    def rewrites(self) -> tuple[Field, ...]:
        """The fields that are then clipped, rounded and measured again."""
        return self.changes

    @property
    def smooth_from(self) -> float:
        """Scores may not be interpolated between level 0 and this one."""
        return 0

    def require_suitable(self, *, classes: int, masks: bool) -> None:
        """Refuse labels that this noise could not change. `masks` says whether there are any to learn or to score."""
        if self.changes == ("segmentation",) and not masks:
            raise InputError(
                f"{self.name} noise changes only masks, so the labels, and a recipe or results too, must have them."
            )

    @abstractmethod
    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        """Noise objects that are no crowds, keeping their order, and their masks inside the image.

        Clipping boxes, rounding and areas are left to the caller.
        """

    def expected(self, labels: Annotations) -> Annotations:
        """Objects moved as `apply` moves them on average, which is the part of a noise that a detector learns."""
        return labels

    @property
    def displaces(self) -> bool:
        """Whether it moves objects on average."""
        return type(self).expected is not Noise.expected

    @property
    def moves_shapes(self) -> bool:
        return "bbox" in self.changes or "segmentation" in self.changes


def _finished(noise: Noise, objects: Annotations, draws: Draws) -> Annotations:
    """The objects noised, and then clipped, rounded and measured again."""
    noised = noise.apply(objects, draws)
    if "bbox" in noise.rewrites:
        boxes = clip_boxes(noised.boxes.round(DECIMALS), noised.sizes).round(DECIMALS)
        area = np.where(noised.has_mask, noised.area, box_areas(boxes).round(DECIMALS))
        noised = replace(noised, boxes=boxes, area=area)
    if "segmentation" in noise.rewrites:
        rounded = noised.polygons.with_xy(noised.polygons.xy.round(DECIMALS))
        noised = replace(noised, polygons=rounded)
        measured = noised.measured_areas(untangled=noise.untangles).round(DECIMALS)
        noised = replace(noised, area=np.where(noised.has_mask, measured, noised.area))
    return noised


def noised_chunks(noise: Noise, labels: Annotations, draws: Draws) -> Iterator[Edit]:
    """What the noise does to the objects, in order, a few thousand at a time."""
    if noise.level > 0:
        for chunk in labels.chunks():
            objects = chunk.take(~chunk.crowd) if chunk.crowd.any() else chunk
            yield Edit(objects, _finished(noise, objects, draws), noise.rewrites)


def add_noise(noise: Noise, labels: Annotations, draws: Draws, *, spare: Bools | bool = False) -> Annotations:
    """All of `labels`, noised. Level 0 changes nothing, and neither crowds nor (N,) `spare` objects ever change."""
    if noise.level == 0:
        return labels
    rows = np.flatnonzero(~(labels.crowd | spare))
    return labels.edited(rows, _finished(noise, labels.take(rows), draws))
