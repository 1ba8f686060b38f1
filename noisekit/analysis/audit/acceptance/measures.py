"""Everything that a sheet limits, each as a mean of values from 0 to 1 over the objects of a ledger."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from noisekit.analysis.audit.acceptance.bounds import Tally
from noisekit.analysis.audit.acceptance.faults import MOST_CHARGED, Faults, charges, class_weights
from noisekit.analysis.audit.acceptance.ledger import Ledger
from noisekit.analysis.audit.acceptance.sheet import MASK_MISSING, Allowance, Limits, Shape, Sheet, Size
from noisekit.data.polygons import Bools, Floats

Name = Literal[
    "gross",
    "mask_missing",
    "wrong_class",
    "missing",
    "extra",
    "unmatched",
    "faults",
    "outward",
    "inward",
    "spread",
    "mean_iou",
    "loss",
]

REACH = 4  # times a limit, or that on spread: an edge that is further from the median counts as that far
LEAST_LIMIT = 0.01  # px
# The share of its image that one fault is taken to spoil, where the sample shows no more. Whole images get skipped.
SOME_OF_AN_IMAGE = 0.25
WHOLE_IMAGE = 1.0
GROSS_SHARE = 0.2  # of `unmatched`, on a sheet that has no limit on gross errors


@dataclass(frozen=True)
class Scale:
    """Between a mean from 0 to 1, of which more is worse, and the figure that it stands for."""

    start: float = 0
    span: float = 1
    squared: bool = False  # whether the mean is of the figure's square

    def figure(self, mean: float) -> float:
        return self.start + self.span * (max(mean, 0) ** 0.5 if self.squared else mean)

    def mean(self, figure: float) -> float:
        share = (figure - self.start) / self.span
        return share**2 if self.squared else share


@dataclass(frozen=True, eq=False)
class Measure:
    name: Name
    limit: float  # as a figure
    tally: Tally | None  # None without objects
    objects: int
    scale: Scale = Scale()
    kind: Shape | None = None
    size: Size = "all"
    class_name: str | None = None
    needed: int = 0  # objects
    stated: bool = True  # whether the sheet itself sets this limit
    unseen: float = SOME_OF_AN_IMAGE

    @property
    def key(self) -> tuple[Name, Shape | None, Size, str | None, float]:
        return self.name, self.kind, self.size, self.class_name, self.limit


def overall_measures(ledger: Ledger, faults: Faults, sheet: Sheet) -> list[Measure]:
    measures = list(_rates(ledger, faults, sheet))
    for row in sheet.limits:
        measures += _edges(ledger, faults, row)
    return measures + [_loss(ledger, faults, allowance, sheet.per_class) for allowance in sheet.allowances]


def class_measures(ledger: Ledger, faults: Faults, sheet: Sheet) -> list[Measure]:
    """Each class's share of objects with any fault.

    Every image that holds the class counts alike. Its objects in one image tend to share a fate, so a class that is
    wrong in each of four images is evidence, and one herd that was overlooked is not.
    """
    at_fault = faults.any.astype(float)
    order = np.argsort(ledger.label, kind="stable")
    labels, starts = np.unique(ledger.label[order], return_index=True)
    measures = []
    for label, rows in zip(labels, np.split(order, starts)[1:], strict=True):
        images, owner = np.unique(ledger.image[rows], return_inverse=True)
        shares = np.bincount(owner, at_fault[rows]) / np.bincount(owner)
        tally = Tally.of(shares, images)
        measures.append(Measure("faults", sheet.per_class, tally, len(rows), class_name=ledger.classes[label]))
    return measures


def _rates(ledger: Ledger, faults: Faults, sheet: Sheet) -> Iterator[Measure]:
    def rate(name: Name, limit: float, at_fault: Bools, among: Bools, unseen: float, stated: bool = True) -> Measure:
        tally = Tally.of(at_fault[among].astype(float), ledger.image[among])
        return Measure(name, limit, tally, int(among.sum()), stated=stated, unseen=unseen)

    rates = sheet.rates
    everything = np.ones(len(ledger), bool)
    reference = ~faults.extra
    gross = round(GROSS_SHARE * sheet.unmatched, 10) if rates.gross is None else rates.gross
    yield rate("gross", gross, faults.gross, reference, SOME_OF_AN_IMAGE, rates.gross is not None)
    if sheet.covers_masks or ledger.has_masks:
        limit = MASK_MISSING if rates.mask_missing is None else rates.mask_missing
        stated = rates.mask_missing is not None
        yield rate("mask_missing", limit, faults.mask_missing, ledger.wants_mask, SOME_OF_AN_IMAGE, stated)
    if rates.wrong_class is not None:
        yield rate("wrong_class", rates.wrong_class, faults.wrong_class, reference, SOME_OF_AN_IMAGE)
    if rates.missing is not None:
        yield rate("missing", rates.missing, faults.missing, reference, WHOLE_IMAGE)
    if rates.extra is not None:
        yield rate("extra", rates.extra, faults.extra, everything, WHOLE_IMAGE)
    unmatched = faults.wrong_class | faults.missing | faults.extra
    yield rate("unmatched", sheet.unmatched, unmatched, everything, WHOLE_IMAGE)


def _edges(ledger: Ledger, faults: Faults, row: Limits) -> Iterator[Measure]:
    """Gross errors have a limit of their own, so they are not in the figures in pixels."""
    errors = ledger.errors[row.kind]
    paired = ledger.of_size(row.size) & np.isfinite(errors.iou)
    near = paired & ~faults.gross

    def measure(name: Name, limit: float, values: Floats, scale: Scale, among: Bools = near) -> Measure:
        tally = Tally.of(values, ledger.image[among])
        return Measure(name, limit, tally, int(paired.sum()), scale, row.kind, row.size, needed=row.objects)

    offsets = errors.offsets[near]
    median = float(np.median(offsets)) if len(offsets) else 0

    def held(limit: float) -> tuple[Floats, float]:
        """(N, E) each edge's distance from the median, from -1 to 1, and the pixels that 1 stands for."""
        reach = REACH * max(limit, row.spread or 0, LEAST_LIMIT)
        return np.clip((offsets - median) / reach, -1, 1), reach

    def bias(name: Name, limit: float, sign: int) -> Measure:
        distances, reach = held(limit)
        return measure(name, limit, (1 + sign * distances.mean(axis=1)) / 2, Scale(sign * median - reach, 2 * reach))

    if row.most_outward is not None:
        yield bias("outward", row.most_outward, 1)
    if row.most_inward is not None:
        yield bias("inward", row.most_inward, -1)
    if row.spread is not None:
        distances, reach = held(row.spread)
        mean = distances.sum() / max(distances.size, 1)
        squares = np.minimum((distances - mean) ** 2, 1).mean(axis=1)
        yield measure("spread", row.spread, squares, Scale(0, reach, squared=True))
    if row.mean_iou is not None:
        yield measure("mean_iou", row.mean_iou, np.clip(1 - errors.iou[paired], 0, 1), Scale(1, -1), paired)


def _loss(ledger: Ledger, faults: Faults, allowance: Allowance, per_class: float) -> Measure:
    """The mean charge, class by class.

    A model learns past objects that are lost here and there, so those are charged only in a class that loses many.
    """
    errors = ledger.errors[allowance.kind]
    lost = faults.missing | faults.wrong_class
    if allowance.kind == "mask":
        lost = lost | faults.mask_missing
    counted = lost | np.isfinite(errors.iou)
    labels = ledger.label[counted]
    lost = lost[counted]
    weights = class_weights(labels)
    lost_share = np.bincount(labels, np.where(lost, weights, 0))[labels]
    charged = charges(errors.take(counted), allowance)
    charged[lost] = np.where(lost_share[lost] > per_class, 1, 0)
    tally = Tally.of(charged / MOST_CHARGED, ledger.image[counted], weights)
    return Measure("loss", allowance.loss, tally, len(labels), Scale(0, MOST_CHARGED), allowance.kind)
