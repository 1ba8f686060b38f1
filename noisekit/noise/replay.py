"""The errors that an audit measured, drawn again."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from noisekit.data.annotations import Annotations
from noisekit.data.coco import Field
from noisekit.data.polygons import Floats, Ints
from noisekit.data.records import Coordinate, decode
from noisekit.errors import InputError, require_format
from noisekit.files import read_input
from noisekit.noise import moves
from noisekit.noise.base import Noise
from noisekit.noise.class_flip import flip_classes
from noisekit.noise.draws import Draws
from noisekit.noise.missing import leave_out

AUDIT_FORMAT = 1
NEIGHBOURS = 16  # audited objects, of which one gives an object its error
NEIGHBOURS_FOR_MEDIAN = 128
JITTER = 0.01  # of the logarithm of a side
ALL_BIAS = 0.98  # a mask whose bias is this share of its distance has only grown, and not moved

# Both tables of `Errors` start with the width and height of the reference box.
SIZE = slice(0, 2)
# The other columns of `Errors.matched`. Those of masks are None unless both passes had one.
EDGES = slice(2, 6)  # the outward error of the left, top, right and bottom edge
MASK_BIAS = 6
MASK_DISTANCE = 7
# The other columns of `Errors.fates`.
MISSING = 2
RELABELLED = 3

Side = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
MatchedRow = tuple[Side, Side, Coordinate, Coordinate, Coordinate, Coordinate, Coordinate | None, Side | None]
FateRow = tuple[Side, Side, bool, bool]


class Errors(msgspec.Struct, frozen=True):
    """Two tables, with a row for each audited object and the columns above."""

    matched: tuple[MatchedRow, ...] = ()
    fates: tuple[FateRow, ...] = ()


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

    It is left out or relabelled as often as those were, again times `level`.
    """

    errors: Errors = Errors()  # noqa: RUF009

    name = "replay"
    version = 1
    unit = "multiple"
    axis = "Times the audited errors"
    description = (
        "Replay noise gives each object the errors that an audit measured on an object of about its size. "
        "Level 1 is those errors as they were, and level 2 twice them."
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
        if any(fate[RELABELLED] for fate in self.errors.fates):
            fields.append("category_id")
        return tuple(fields)

    @property
    def moves_masks(self) -> bool:
        """Whether any masks were audited."""
        return len(self._masked) > 0

    @cached_property
    def _matched(self) -> Floats:
        return np.array(self.errors.matched, float)

    @cached_property
    def _masked(self) -> Floats:
        """The rows that say something of masks."""
        return self._matched[~np.isnan(self._matched).any(axis=1)]

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        labels = self._relabel_and_leave_out(labels, draws)
        row_draw, angle_draw = draws.uniform("error", labels.position)
        edges = self.level * _drawn_rows(self._matched, labels, row_draw)[:, EDGES]
        if self.moves_masks:
            rows = _drawn_rows(self._masked, labels, row_draw)
            bias = self.level * rows[:, MASK_BIAS]
            distance = self.level * rows[:, MASK_DISTANCE]
            angle = 2 * np.pi * angle_draw
            direction = np.column_stack([np.cos(angle), np.sin(angle)])
            labels = moves.grow_masks(labels, bias, _shift(bias, distance)[:, None] * direction)
        return moves.move_edges(labels, edges)

    def _relabel_and_leave_out(self, labels: Annotations, draws: Draws) -> Annotations:
        fates = np.array(self.errors.fates, float)
        neighbours = _nearest(fates, labels)
        missing = self.level * fates[neighbours, MISSING].mean(axis=1)
        relabelled = self.level * fates[neighbours, RELABELLED].mean(axis=1)
        relabelled_if_kept = relabelled / np.maximum(1 - missing, 1e-9)
        labels = flip_classes(labels, relabelled_if_kept, draws)
        return leave_out(labels, missing, draws)

    def expected(self, labels: Annotations) -> Annotations:
        """By the median error of many objects of about the same size: a detector does not learn the rare wild ones."""
        edges = self.level * _median_error(self._matched, EDGES, labels)
        if self.moves_masks:
            bias = self.level * _median_error(self._masked, MASK_BIAS, labels)
            labels = moves.grow_masks(labels, bias)
        return moves.move_edges(labels, edges)


def _drawn_rows(table: Floats, labels: Annotations, draw: Floats) -> Floats:
    """For each object, the row of the neighbour that its (N,) uniform `draw` picks."""
    neighbours = _nearest(table, labels)
    objects, choices = neighbours.shape
    picked = (draw * choices).astype(int)
    return table[neighbours[np.arange(objects), picked]]


def _median_error(table: Floats, columns: slice | int, labels: Annotations) -> Floats:
    neighbours = _nearest(table, labels, NEIGHBOURS_FOR_MEDIAN)
    return np.median(table[:, columns][neighbours], axis=1)


def _nearest(table: Floats, labels: Annotations, count: int = NEIGHBOURS) -> Ints:
    """(N, K) the rows whose boxes are most like each object's."""
    from scipy.spatial import KDTree

    tree = KDTree(_log_sizes(table[:, SIZE], np.arange(len(table))))
    ranks = range(1, min(count, len(table)) + 1)
    _, rows = tree.query(_log_sizes(labels.boxes[:, 2:], labels.position), ranks)
    return rows


def _log_sizes(sides: Floats, position: Ints) -> Floats:
    """(N, 2), with equal sizes told apart by a fixed jitter."""
    return np.log1p(sides) + JITTER * Draws(0).normal("ties", position).T


def _shift(bias: Floats, distance: Floats) -> Floats:
    """How far to move a mask that is grown by `bias`, for its outline to lie a mean `distance` from the old one.

    On a round outline that is the mean of |bias + shift × cos θ|, which is solved here for the shift.
    """
    bias_per_shift = np.linspace(0, 1, 200)
    distance_per_shift = 2 / np.pi * (np.sqrt(1 - bias_per_shift**2) + bias_per_shift * np.arcsin(bias_per_shift))
    bias_per_distance = np.abs(bias) / np.maximum(distance, 1e-9)
    shift = distance / np.interp(bias_per_distance, bias_per_shift / distance_per_shift, distance_per_shift)
    return np.where(bias_per_distance < ALL_BIAS, shift, 0)
