"""What a refiner does: it learns from trusted labels, and then corrects those of other images."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from noisekit.data.annotations import Annotations, box_areas
from noisekit.data.image_files import Split
from noisekit.data.polygons import Bools, Floats
from noisekit.progress import SILENT, Progress
from noisekit.trainers import Precision
from noisekit.trainers.contract import Checkpoints, Control, Pace, Trained


@dataclass(frozen=True)
class Refined:
    boxes: Floats  # (N, 4), for every object, moved or not
    strength: float  # how noisy the given boxes seem, as the ε of `relative` noise

    def moved(self, labels: Annotations) -> Bools:
        return (self.boxes != labels.boxes).any(axis=1)

    def applied_to(self, labels: Annotations) -> Annotations:
        """An object's area changes only where it is its box's."""
        area = np.where(self.moved(labels) & ~labels.has_mask, box_areas(self.boxes).round(2), labels.area)
        return replace(labels, boxes=self.boxes, area=area)


class Refiner(ABC):
    """A trained one."""

    @abstractmethod
    def refine(self, split: Split, *, weigh: bool = True, progress: Progress = SILENT) -> Refined:
        """Without `weigh`, labels that seem good are moved too."""


class RefinerTrainer(ABC):
    """A refiner's recipe that has been worked out for one set of trusted labels."""

    version: ClassVar[int]  # raise it when the same recipe and seed give other labels: it is in a refiner's digest

    @property
    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """All that decides the refiner but its data, as JSON. Plans hold it, and digests cover it."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def steps(self) -> int: ...

    @property
    @abstractmethod
    def starting_weights(self) -> str: ...

    @property
    @abstractmethod
    def description(self) -> str: ...

    @abstractmethod
    def train(
        self, trusted: Split, precision: Precision, starting_weights: bytes, checkpoints: Checkpoints, control: Control
    ) -> Trained:
        """Its `model` is the refiner's file."""

    @abstractmethod
    def rehearse(self, trusted: Split, precision: Precision, starting_weights: bytes) -> Pace:
        """Take a few steps, and refine a few objects with the result."""
