"""Objects that were given the wrong class."""

from dataclasses import dataclass, replace

import numpy as np

from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats
from noisekit.errors import InputError
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws


@dataclass(frozen=True)
class ClassFlip(Noise):
    """With the probability `level`, an object gets one of the other classes, each as likely as the next."""

    name = "class-flip"
    version = 1
    unit = "0.1"
    unit_level = 0.1
    axis = "Share of objects in a wrong class"
    description = "Class-flip noise gives a share of the objects another class, chosen at random."
    changes = ("category_id",)
    max_level = 1

    def require_suitable(self, *, classes: int, masks: bool) -> None:
        if classes < 2:
            raise InputError("class-flip noise needs objects of two or more classes.")

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        self.require_suitable(classes=len(labels.classes), masks=labels.is_segmented)
        return flip_classes(labels, self.level, draws)


def flip_classes(labels: Annotations, chance: Floats | float, draws: Draws) -> Annotations:
    """`chance` is for all objects, or (N,) for each."""
    flip_draw, class_draw = draws.uniform("class", labels.position)
    classes = len(labels.classes)
    offset = 1 + (class_draw * (classes - 1)).astype(np.int64)
    other_class = (labels.label + offset) % classes
    return replace(labels, label=np.where(flip_draw < chance, other_class, labels.label))
