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

NEIGHBOURS = 16
AUDIT_FORMAT = 1

Side = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class Errors(msgspec.Struct, frozen=True):
    """A row for each audited object, which starts with the width and height of its reference box."""

    # Then the outward error of its left, top, right and bottom edge, and its mask's bias and mean distance,
    # if both passes had one.
    matched: tuple[
        tuple[Side, Side, Coordinate, Coordinate, Coordinate, Coordinate, Coordinate | None, Side | None], ...
    ] = ()
    # Then whether it was missing, and whether relabelled.
    fates: tuple[tuple[Side, Side, bool, bool], ...] = ()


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
        if len(self.masked):
            fields.append("segmentation")
        if any(is_relabelled for *_, is_relabelled in self.errors.fates):
            fields.append("category_id")
        return tuple(fields)

    @cached_property
    def _matched(self) -> Floats:
        return np.array(self.errors.matched, float)

    @cached_property
    def masked(self) -> Floats:
        """The rows that say something of masks. Without any, masks stay as they are."""
        return self._matched[~np.isnan(self._matched).any(axis=1)]

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        fates = np.array(self.errors.fates, float)
        missing, relabelled = self.level * fates[_nearest(fates, labels), 2:].mean(axis=1).T
        labels = flip_classes(labels, relabelled / np.maximum(1 - missing, 1e-9), draws)
        labels = labels.take(draws.uniform("missing", labels.position)[0] >= missing)

        which, turn = draws.uniform("error", labels.position)

        def drawn(rows: Floats) -> Floats:
            near = _nearest(rows, labels)
            return self.level * rows[near[np.arange(len(near)), (which * near.shape[1]).astype(int)], 2:]

        edges = drawn(self._matched)[:, :4]
        if len(self.masked):
            (bias, distance), angle = drawn(self.masked)[:, 4:].T, 2 * np.pi * turn
            shift = _shift(bias, distance)[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
            labels = moves.grow_masks(labels, bias, shift)
        return moves.move_edges(labels, edges)

    def expected(self, labels: Annotations) -> Annotations:
        """By the median error of many objects of about the same size: a detector does not learn the rare wild ones."""

        def typical(rows: Floats, columns: slice) -> Floats:
            return self.level * np.median(rows[:, columns][_nearest(rows, labels, 8 * NEIGHBOURS)], axis=1)

        grown = moves.grow_masks(labels, typical(self.masked, slice(6, 7))[:, 0]) if len(self.masked) else labels
        return moves.move_edges(grown, typical(self._matched, slice(2, 6)))


def _nearest(rows: Floats, labels: Annotations, count: int = NEIGHBOURS) -> Ints:
    """(N, K) the rows whose boxes are most like each object's. Equal sizes are told apart by a fixed jitter."""
    from scipy.spatial import KDTree

    def places(sides: Floats, position: Ints) -> Floats:
        return np.log1p(sides) + 0.01 * Draws(0).normal("ties", position).T

    tree = KDTree(places(rows[:, :2], np.arange(len(rows))))
    return tree.query(places(labels.boxes[:, 2:], labels.position), range(1, min(count, len(rows)) + 1))[1]


def _shift(bias: Floats, distance: Floats) -> Floats:
    """How far to move a mask that is grown by `bias`, for its outline to lie a mean `distance` from the old one.

    On a round outline that is the mean of |bias + shift × cos θ|, which is solved here for the shift.
    """
    ratio = np.linspace(0, 1, 200)  # of the bias to the shift
    per_shift = 2 / np.pi * (np.sqrt(1 - ratio**2) + ratio * np.arcsin(ratio))
    share = np.abs(bias) / np.maximum(distance, 1e-9)
    return np.where(share < 0.98, distance / np.interp(share, ratio / per_shift, per_shift), 0)
