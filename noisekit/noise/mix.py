"""Several annotators, each with a noise of their own (the future work of Agnew et al.)."""

from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
import numpy as np

from noisekit.data.annotations import Annotations
from noisekit.data.coco import Field
from noisekit.data.polygons import Floats, Ints
from noisekit.errors import InputError
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws

VERSION = 1  # of the mixing itself
FIELDS: tuple[Field, ...] = ("bbox", "segmentation", "category_id")


class Annotator(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    noise: str
    level: float
    share: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 1  # of the images, against the others' shares

    def __post_init__(self) -> None:
        if self.share == 1:  # digests tell 1.0 from 1, and a share that is written out must equal the default
            msgspec.structs.force_setattr(self, "share", 1)


@dataclass(frozen=True)
class Mix(Noise):
    """Each image is labelled by one annotator, drawn by their shares. `level` multiplies each annotator's own."""

    annotators: Annotated[tuple[Annotator, ...], msgspec.Meta(min_length=1, max_length=100)] = (
        Annotator("uniform", 1),
        Annotator("shrink", 1),
        Annotator("radial", 1),
    )

    name = "mix"
    unit = "unit"
    axis = "Times each annotator's noise"
    description = (
        "In mix noise each image is labelled by one of several annotators, each with a noise of their own. "
        "The level multiplies all of their levels."
    )
    rewrites = FIELDS  # whatever its parts are: rounding fewer fields would be a new version

    def __post_init__(self) -> None:
        super().__post_init__()
        self._noises()  # a wrong annotator is refused here

    @property
    def version(self) -> int:
        """It rises whenever that of a part does."""
        versions = {noise.name: noise.version for noise in self._noises()}
        return VERSION + sum(version - 1 for version in versions.values())

    @property
    def changes(self) -> tuple[Field, ...]:
        changed = {field for _, noise in self._erring() for field in noise.changes}
        return tuple(field for field in FIELDS if field in changed)

    @property
    def smooth_from(self) -> float:
        return max((noise.smooth_from / annotator.level for annotator, noise in self._erring()), default=0)

    def require_suitable(self, *, classes: int, masks: bool) -> None:
        for _, noise in self._erring():
            try:
                noise.require_suitable(classes=classes, masks=masks)
            except InputError as error:
                raise InputError(f"An annotator of the mix cannot be used: {error}") from None

    @property
    def _shares(self) -> Floats:
        shares = np.array([annotator.share for annotator in self.annotators], float)
        return shares / shares.sum()

    def _noises(self) -> list[Noise]:
        from noisekit.noise import make_noise

        for annotator in self.annotators:
            if annotator.noise in ("mix", "replay"):
                raise InputError(f"An annotator cannot have {annotator.noise} noise. Give each a plain one.")
        return [make_noise(annotator.noise, self.level * annotator.level) for annotator in self.annotators]

    def _erring(self) -> list[tuple[Annotator, Noise]]:
        """The annotators who make errors at all, with their noises."""
        pairs = zip(self.annotators, self._noises(), strict=True)
        return [(annotator, noise) for annotator, noise in pairs if annotator.level]

    def _annotator_of(self, labels: Annotations, draws: Draws) -> Ints:
        """(N,) the number of the annotator who labels each object's image."""
        draw, _ = draws.uniform("annotator", labels.image)
        return np.searchsorted(self._shares.cumsum(), draw)

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        for number, noise in enumerate(self._noises()):
            rows = np.flatnonzero(self._annotator_of(labels, draws) == number)
            if noise.level and len(rows):
                labels = labels.edited(rows, noise.apply(labels.take(rows), draws))
        return labels

    def expected(self, labels: Annotations) -> Annotations:
        """The annotators' mean displacement. Masks stay, since moving them in and out again would lose detail."""
        unmasked = labels.without_masks()
        moved = [noise.expected(unmasked).boxes if noise.level else labels.boxes for noise in self._noises()]
        return replace(labels, boxes=np.tensordot(self._shares, moved, axes=1))
