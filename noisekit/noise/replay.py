"""The errors that an audit measured, drawn again."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from noisekit.data.annotations import Annotations
from noisekit.data.coco import Field
from noisekit.data.polygons import Bools, Floats
from noisekit.data.records import Coordinate, decode
from noisekit.errors import InputError, require_format
from noisekit.files import read_input
from noisekit.noise import moves
from noisekit.noise.base import Noise
from noisekit.noise.class_flip import flip_classes
from noisekit.noise.draws import Draws
from noisekit.noise.missing import leave_out
from noisekit.noise.replay_pools import Pool, Pools, errors_differ, fates_differ

AUDIT_FORMAT = 2
ALL_BIAS = 0.98  # a mask whose bias is this share of its distance has only grown, and not moved

# Both tables of `Errors` start with the width and height of the reference box.
SIZE = slice(0, 2)
# The other columns of `Errors.matched`. Those of masks are None unless both passes had one.
EDGES = slice(2, 6)  # the outward error of the left, top, right and bottom edge
MASK = slice(6, 8)  # its bias and its mean distance
# The other columns of `Errors.fates`.
FATES = slice(2, 4)  # whether it was missing, and whether relabelled

Side = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
MatchedRow = tuple[Side, Side, Coordinate, Coordinate, Coordinate, Coordinate, Coordinate | None, Side | None]
FateRow = tuple[Side, Side, bool, bool]
Label = Annotated[int, msgspec.Meta(ge=0)]


class Errors(msgspec.Struct, frozen=True, omit_defaults=True):
    """Two tables, with a row for each audited object and the columns above."""

    matched: tuple[MatchedRow, ...] = ()
    fates: tuple[FateRow, ...] = ()
    # Each row's class, as an index into `classes`. An audit of format 1 has none.
    classes: tuple[str, ...] = ()
    matched_labels: tuple[Label, ...] = ()
    fate_labels: tuple[Label, ...] = ()

    def __post_init__(self) -> None:
        labels = self.matched_labels + self.fate_labels
        has_all = len(self.matched_labels) == len(self.matched) and len(self.fate_labels) == len(self.fates)
        if (self.classes or labels) and not has_all:
            raise ValueError("each row of errors needs one label")
        if max(labels, default=-1) >= len(self.classes):
            raise ValueError("a label is past the end of `classes`")


class _Audit(msgspec.Struct):
    format: int
    errors: Errors


def read_errors(path: Path) -> dict:
    """The `errors` of the `audit.json` that an audit wrote, as plain data."""
    try:
        audit = decode(read_input(path), _Audit, str(path))
    except InputError as error:
        raise InputError(f"{error}\nGive the audit.json that `noisekit audit` wrote.") from None
    require_format(audit.format, AUDIT_FORMAT, path)
    return msgspec.to_builtins(audit.errors)


@dataclass(frozen=True)
class Replay(Noise):
    """Each object gets the error of an audited object of about its width and height, times `level`.

    It is left out or relabelled as often as those were, again times `level`. A class that the audit shows to differ
    from the others gets its own errors.
    """

    errors: Errors = Errors()  # noqa: RUF009

    name = "replay"
    version = 1
    unit = "multiple"
    axis = "Times the audited errors"
    description = (
        "Replay noise gives each object the errors that an audit measured on an object of about its size, and of "
        "its class if that matters. Level 1 is those errors as they were, and level 2 twice them."
    )
    rewrites = ("bbox", "segmentation", "category_id")  # whatever was audited: rounding fewer would be a new version
    max_level = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.errors.matched and self.errors.fates):
            raise InputError("replay noise needs the audit.json of an audit that matched some objects, as its `audit`.")

    @property
    def changes(self) -> tuple[Field, ...]:
        fields: list[Field] = ["bbox"]
        if self.moves_masks:
            fields.append("segmentation")
        if any(is_relabelled for *_, is_relabelled in self.errors.fates):
            fields.append("category_id")
        return tuple(fields)

    @property
    def moves_masks(self) -> bool:
        """Whether any masks were audited."""
        return bool(self._has_mask.any())

    @cached_property
    def _matched(self) -> Floats:
        return np.array(self.errors.matched, float)

    @cached_property
    def _has_mask(self) -> Bools:
        return np.asarray(np.isfinite(self._matched).all(axis=1))

    @cached_property
    def _edges(self) -> Pools:
        pool = Pool(self._matched[:, SIZE], self._matched[:, EDGES])
        return Pools.of(pool, np.array(self.errors.matched_labels, int), self.errors.classes, errors_differ)

    @cached_property
    def _masks(self) -> Pools:
        pool = Pool(self._matched[:, SIZE], self._matched[:, MASK]).take(self._has_mask)
        label = np.array(self.errors.matched_labels, int)
        if self.errors.classes:
            label = label[self._has_mask]
        return Pools.of(pool, label, self.errors.classes, errors_differ)

    @cached_property
    def _fates(self) -> Pools:
        fates = np.array(self.errors.fates, float)
        pool = Pool(fates[:, SIZE], fates[:, FATES])
        return Pools.of(pool, np.array(self.errors.fate_labels, int), self.errors.classes, fates_differ)

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        missing, relabelled = self.level * self._fates.mean(labels).T
        relabelled_if_kept = relabelled / np.maximum(1 - missing, 1e-9)
        kept = leave_out(labels, missing, draws)
        # Classes change last, since an object's errors go by its true class.
        moved = self._moved(kept, draws)
        return flip_classes(moved, relabelled_if_kept[np.isin(labels.position, kept.position)], draws)

    def _moved(self, labels: Annotations, draws: Draws) -> Annotations:
        row_draw, angle_draw = draws.uniform("error", labels.position)
        edges = self.level * self._edges.drawn(labels, row_draw)
        if self.moves_masks:
            bias, distance = self.level * self._masks.drawn(labels, row_draw).T
            angle = 2 * np.pi * angle_draw
            direction = np.column_stack([np.cos(angle), np.sin(angle)])
            labels = moves.grow_masks(labels, bias, _shift(bias, distance)[:, None] * direction)
        return moves.move_edges(labels, edges)

    def expected(self, labels: Annotations) -> Annotations:
        """By the median error of many like objects: a detector does not learn the rare wild ones."""
        edges = self.level * self._edges.median(labels)
        if self.moves_masks:
            bias, _ = self.level * self._masks.median(labels).T
            labels = moves.grow_masks(labels, bias)
        return moves.move_edges(labels, edges)


def _shift(bias: Floats, distance: Floats) -> Floats:
    """How far to move a mask that is grown by `bias`, for its outline to lie a mean `distance` from the old one.

    On a round outline that is the mean of |bias + shift × cos θ|, which is solved here for the shift.
    """
    bias_per_shift = np.linspace(0, 1, 200)
    distance_per_shift = 2 / np.pi * (np.sqrt(1 - bias_per_shift**2) + bias_per_shift * np.arcsin(bias_per_shift))
    bias_per_distance = np.abs(bias) / np.maximum(distance, 1e-9)
    shift = distance / np.interp(bias_per_distance, bias_per_shift / distance_per_shift, distance_per_shift)
    return np.where(bias_per_distance < ALL_BIAS, shift, 0)
