"""A row for every object of the reference, and for every extra one: what became of it, and how far off it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from noisekit.analysis.audit.acceptance.sheet import SHAPES, Shape, Size
from noisekit.analysis.audit.acceptance.sides import sides_of
from noisekit.analysis.audit.matching import match_strays
from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.data.annotations import SIZES, Annotations, corners
from noisekit.data.polygons import Bools, Floats, Ints

STRAY_MASKS = 0.01  # of the objects: a delivery with no more masks than that is one of boxes


class Fate(IntEnum):
    PAIRED = 0
    STRAYED = 1  # paired, though too far off for the audit's own figures
    WRONG_CLASS = 2
    MISSING = 3
    UNLISTED = 4  # missing, with its whole image
    EXTRA = 5


@dataclass(frozen=True, eq=False)
class ShapeErrors:
    """Of N objects with E edges: four for a box, and for a mask its one outline. NaN where there is no pair."""

    iou: Floats  # (N,)
    offsets: Floats  # (N, E) px outside the reference's edge, on average along it
    gaps: Floats  # (N, E) px from it, on either side
    sides: Floats  # (N, E) px across the reference's object

    @classmethod
    def of(cls, pairs: Pairs, kind: Shape) -> ShapeErrors:
        sides = sides_of(pairs.first, kind)
        if kind == "box":
            # Many tools write whole pixels. An edge on the nearest one is as exact as they can be.
            is_rounded = (corners(pairs.second.boxes) % 1 == 0) & (np.abs(pairs.edges) <= 0.5)
            edges = np.where(is_rounded.all(axis=1, keepdims=True), 0, pairs.edges)
            return cls(pairs.box_iou, edges, np.abs(edges), sides)
        iou, bias, distance = pairs.masks
        return cls(iou, bias[:, None], distance[:, None], sides)

    def take(self, rows: Ints | Bools) -> ShapeErrors:
        return ShapeErrors(self.iou[rows], self.offsets[rows], self.gaps[rows], self.sides[rows])


@dataclass(frozen=True, eq=False)
class Ledger:
    """N objects. Class and size are the reference's, unless the object is extra."""

    classes: tuple[str, ...]
    image: Ints  # (N,) its image's place among all of the reference's
    label: Ints  # (N,) index into `classes`
    size: Ints  # (N,) index into SIZES
    fate: Ints  # (N,) a Fate
    wants_mask: Bools  # (N,) paired, and the reference has a mask
    errors: dict[Shape, ShapeErrors]

    def __len__(self) -> int:
        return len(self.image)

    @property
    def has_masks(self) -> bool:
        return bool(np.isfinite(self.errors["mask"].iou).sum() > STRAY_MASKS * self.wants_mask.sum())

    def of_size(self, size: Size) -> Bools:
        return np.ones(len(self), bool) if size == "all" else self.size == SIZES.index(size)

    def take(self, rows: Ints | Bools) -> Ledger:
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return replace(self, errors={kind: errors.take(rows) for kind, errors in self.errors.items()}, **columns)

    def of_classes(self, names: Sequence[str] | None) -> Ledger:
        return self if names is None else self.take(np.isin(self.classes, names)[self.label])


_COLUMNS = ("image", "label", "size", "fate", "wants_mask")


def ledger_of(comparison: Comparison) -> Ledger:
    """Objects in images that the other pass does not list are missing."""
    # Without this second pairing the worst errors would drop out, and count for less than milder ones.
    rows, partners = match_strays(comparison.missing, comparison.extra, comparison.matched.first)
    strays = Pairs(comparison.missing.take(rows), comparison.extra.take(partners))
    listed = [
        (comparison.matched.first, Fate.PAIRED),
        (strays.first, Fate.STRAYED),
        (comparison.relabelled.first, Fate.WRONG_CLASS),
        (_without(comparison.missing, rows), Fate.MISSING),
        (_without(comparison.extra, partners), Fate.EXTRA),
    ]
    images = [comparison.image_numbers[objects.image] for objects, _ in listed]
    groups = [*listed, (comparison.unlisted, Fate.UNLISTED)]
    fate = np.concatenate([np.full(len(objects), fate) for objects, fate in groups])
    has_mask = np.concatenate([objects.has_mask for objects, _ in groups])
    paired = [comparison.matched, strays]
    return Ledger(
        classes=comparison.missing.classes,
        image=np.concatenate([*images, comparison.unlisted.image]),
        label=np.concatenate([objects.label for objects, _ in groups]),
        size=np.concatenate([objects.size_bins for objects, _ in groups]),
        fate=fate,
        wants_mask=has_mask & np.isin(fate, (Fate.PAIRED, Fate.STRAYED)),
        errors={kind: _errors(paired, kind, len(fate)) for kind in SHAPES},
    )


def _without(objects: Annotations, rows: Ints) -> Annotations:
    return objects.take(np.delete(np.arange(len(objects)), rows))


def _errors(paired: Sequence[Pairs], kind: Shape, count: int) -> ShapeErrors:
    """Of `count` objects, the first of which are those pairs."""
    parts = [ShapeErrors.of(pairs, kind) for pairs in paired]

    def padded(columns: list[Floats]) -> Floats:
        known = np.concatenate(columns)
        return np.concatenate([known, np.full((count - len(known), *known.shape[1:]), np.nan)])

    return ShapeErrors(
        iou=padded([part.iou for part in parts]),
        offsets=padded([part.offsets for part in parts]),
        gaps=padded([part.gaps for part in parts]),
        sides=padded([part.sides for part in parts]),
    )
