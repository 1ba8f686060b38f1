"""The acceptance sheet, as `acceptance.json` holds it. Users may edit one, or write their own."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from noisekit.data.records import decode
from noisekit.errors import InputError, require_format
from noisekit.files import read_input

FORMAT = 2
FEWEST_IMAGES = 10
MASK_MISSING = 0.02

Pixels = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
SideShare = Annotated[float, msgspec.Meta(ge=1e-7, le=0.1)]
Count = Annotated[int, msgspec.Meta(ge=1, le=10**9)]
Shape = Literal["box", "mask"]
SHAPES: tuple[Shape, ...] = ("box", "mask")
Size = Literal["all", "small", "medium", "large"]


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """On the edges of one kind of shape, in objects of one size."""

    kind: Shape
    size: Size
    objects: Count = 50  # the fewest on which an audit can pass
    outward: Pixels | None = None  # the most that edges may lie outside the reference's, on average
    inward: Pixels | None = None
    bias: Pixels | None = None  # stands for each of those two that is not given
    spread: Pixels | None = None  # at most
    mean_iou: Share | None = None  # at least
    level: float | None = None  # in format 1, of the noise that they came from

    @property
    def most_outward(self) -> float | None:
        return self.bias if self.outward is None else self.outward

    @property
    def most_inward(self) -> float | None:
        return self.bias if self.inward is None else self.inward

    @property
    def limits_something(self) -> bool:
        return any(limit is not None for limit in (self.most_outward, self.most_inward, self.spread, self.mean_iou))

    @property
    def widest(self) -> float:
        """The largest of the limits in pixels, or 0 without any."""
        return max(limit or 0 for limit in (self.most_outward, self.most_inward, self.spread))


class Rates(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The largest share of the objects that may have each fault."""

    gross: Share | None = None
    mask_missing: Share | None = None
    wrong_class: Share | None = None
    missing: Share | None = None
    extra: Share | None = None
    per_class: Share | None = None  # any of them, in one class


class Allowance(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The share of its AP that a model may lose to all errors of one kind of shape, and what uses that up."""

    kind: Shape
    loss: Annotated[float, msgspec.Meta(ge=1e-6, lt=1)]
    outward: SideShare  # moving every edge out by this share of its object's side loses it all
    inward: SideShare
    least_side: Annotated[float, msgspec.Meta(gt=0, le=1e6)]  # px: a shorter side counts as this long


class Sample(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    images: Count  # enough for a delivery at half of every limit to pass nine times in ten
    objects: Count  # about as many as those hold
    first_images: Count  # enough for one without a fault


class Sheet(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    limits: list[Limits]
    unmatched: Share = 0.05  # the objects that are missing, extra or in a wrong class, together
    rates: Rates = Rates()
    allowances: list[Allowance] = []
    classes: list[str] | None = None  # those that the limits hold for; None for any
    sample: Sample | None = None
    uncovered: list[tuple[Shape, Size]] = []  # objects for which no limit is known
    basis: str = ""
    notes: list[str] = []
    format: int = FORMAT

    @property
    def covers_masks(self) -> bool:
        kinds = [row.kind for row in self.limits] + [allowance.kind for allowance in self.allowances]
        return "mask" in kinds or self.rates.mask_missing is not None

    @property
    def per_class(self) -> float:
        return min(1, 4 * self.unmatched) if self.rates.per_class is None else self.rates.per_class


class _Versioned(msgspec.Struct):
    format: int = FORMAT


def read_sheet(path: Path) -> Sheet:
    content = read_input(path)
    # A newer format has fields that would be refused as unknown, so its number is read first.
    require_format(decode(content, _Versioned, str(path)).format, FORMAT, path)
    sheet = decode(content, Sheet, str(path))
    if sheet.classes == []:
        raise InputError(f"{path} has an empty list of classes. Name some, or leave `classes` out to cover all.")
    return sheet
