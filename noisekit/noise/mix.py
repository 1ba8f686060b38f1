"""Several annotators, each with a noise of their own (the future work of Agnew et al.)."""

from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
import numpy as np

from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats
from noisekit.errors import InputError
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws


class Annotator(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    noise: str
    level: float
    share: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 1  # of the images, against the others' shares


@dataclass(frozen=True)
class Mix(Noise):
    """Each image is labelled by one annotator, drawn by their shares. `level` multiplies each annotator's own."""

    annotators: Annotated[tuple[Annotator, ...], msgspec.Meta(min_length=1, max_length=100)] = (
        Annotator("uniform", 1),
        Annotator("shrink", 1),
        Annotator("radial", 1),
    )

    version = 1  # raise it with the version of any noise that it can hold
    unit = "unit"
    axis = "Times each annotator's noise"
    description = (
        "In mix noise each image is labelled by one of several annotators, each with a noise of their own. "
        "The level multiplies all of their levels."
    )
    changes = ("bbox", "segmentation", "category_id")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._noises()

    @property
    def _shares(self) -> Floats:
        shares = np.array([each.share for each in self.annotators], float)
        return shares / shares.sum()

    def _noises(self) -> list[Noise]:
        from noisekit.noise import make_noise

        if nested := {each.noise for each in self.annotators} & {"mix", "replay"}:
            raise InputError(f"An annotator cannot have {nested.pop()} noise. Give each a plain one.")
        return [make_noise(each.noise, self.level * each.level) for each in self.annotators]

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        for number, noise in enumerate(self._noises()):
            drawn = np.searchsorted(self._shares.cumsum(), draws.uniform("annotator", labels.image)[0])
            if noise.level and len(rows := np.flatnonzero(drawn == number)):
                labels = labels.edited(rows, noise.apply(labels.take(rows), draws))
        return labels

    def expected(self, labels: Annotations) -> Annotations:
        """The annotators' mean displacement. Masks stay, since moving them in and out again would lose detail."""
        boxes = labels.without_masks()
        moved = [noise.expected(boxes).boxes if noise.level else boxes.boxes for noise in self._noises()]
        return replace(labels, boxes=np.tensordot(self._shares, moved, 1))
