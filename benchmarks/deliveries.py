"""Deliveries with known errors, for the acceptance benchmark."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from noisekit.analysis.audit.acceptance.ledger import Ledger, ledger_of
from noisekit.analysis.audit.acceptance.sheet import Limits, Sheet
from noisekit.analysis.audit.pairs import compare_passes
from noisekit.data.annotations import SIZES, Annotations
from noisekit.data.coco import CocoFile
from noisekit.data.polygons import Bools, Floats, partners
from noisekit.noise.moves import move_edges

Random = np.random.Generator


def repeated(labels: Annotations, copies: int) -> Annotations:
    """The same images again and again under new names, so that each copy can get errors of its own."""
    images = [
        replace(image, file_name=f"{copy}-{image.file_name}") for copy in range(copies) for image in labels.images
    ]
    many = labels.take(np.tile(np.arange(len(labels)), copies))
    offsets = len(labels.images) * np.repeat(np.arange(copies), len(labels))
    return replace(many, images=tuple(images), image=many.image + offsets, position=np.arange(len(many)))


def audited(file: CocoFile, reference: Annotations, delivery: Annotations) -> Ledger:
    return ledger_of(compare_passes(replace(file, labels=reference), replace(file, labels=delivery)))


def drawn(ledger: Ledger, images: int, count: int, random: Random) -> Ledger:
    """An audit of `count` images, from a delivery without end that is like this one of that many `images`."""
    image, rows = partners(random.integers(images, size=count), ledger.image)
    return replace(ledger.take(rows), image=image)


def some(labels: Annotations, share: float, together: float, random: Random) -> Bools:
    """Exactly that share of the objects. `together` is the correlation between two of one image."""
    if not share:
        return np.zeros(len(labels), bool)
    if together == 0:
        keys = random.random(len(labels))
    elif together == 1:
        keys = random.random(len(labels.images))[labels.image]
    else:
        weight = 1 / together - 1
        chance = random.beta(share * weight, (1 - share) * weight, len(labels.images))
        keys = random.random(len(labels)) / np.maximum(chance[labels.image], 1e-12)
    return np.argsort(np.argsort(keys, kind="stable")) < share * len(labels)


def scaled(labels: Annotations, chosen: Bools, factor: float) -> Annotations:
    return move_edges(labels, np.where(chosen[:, None], np.tile(labels.boxes[:, 2:], 2) * (factor - 1) / 2, 0))


def by_size(sheet: Sheet, labels: Annotations, limit: Callable[[Limits], float | None]) -> Floats:
    """(N, 1) a limit on each object's box. A size without limits takes the tightest."""
    limits: dict[str, float] = {row.size: limit(row) or 0 for row in sheet.limits if row.kind == "box"}
    return np.array([limits.get(size, min(limits.values())) for size in SIZES])[labels.size_bins, None]


@dataclass(frozen=True)
class Vendor:
    """Errors as multiples of a sheet's limits."""

    bias: float = 0  # outward, or inward if below 0
    spread: float = 0
    gross: float = 0
    wrong_class: float = 0
    missing: float = 0
    extra: float = 0
    together: float = 0.05  # the correlation of faults within an image

    def deliver(self, sheet: Sheet, labels: Annotations, random: Random) -> Annotations:
        def chosen(multiple: float, limit: float | None) -> Bools:
            return some(labels, multiple * (limit or 0), self.together, random)

        # Long tails, a hand that is steadier in some images than in others, and a margin for each image.
        steadiness = random.lognormal(0, 0.4, len(labels.images))[labels.image, None]
        margin = random.normal(0, 0.5, len(labels.images))[labels.image, None]
        scatter = random.standard_t(3, (len(labels), 4)) * steadiness + margin
        bias = by_size(sheet, labels, lambda row: row.outward if self.bias > 0 else row.inward)
        spread = by_size(sheet, labels, lambda row: row.spread)
        # By a sheet's terms, an edge counts as at most four times the limit on spread from the median.
        scale = brentq(lambda scale: np.clip(scale * scatter, -4, 4).std() - self.spread, 0, 100)
        delivery = move_edges(labels, self.bias * bias + scale * spread * scatter)

        rates = sheet.rates
        delivery = scaled(delivery, chosen(self.gross, rates.gross), 0.3)
        other_class = (labels.label + 1) % len(labels.classes)
        delivery = replace(
            delivery, label=np.where(chosen(self.wrong_class, rates.wrong_class), other_class, labels.label)
        )
        kept = np.flatnonzero(~chosen(self.missing, rates.missing))
        copied = np.flatnonzero(chosen(self.extra, rates.extra))
        delivery = delivery.take(np.concatenate([kept, copied]))
        boxes = delivery.boxes.copy()
        sizes = delivery.sizes[len(kept) :]
        boxes[len(kept) :] = np.tile(sizes, 2) * random.uniform(
            [0, 0, 0.03, 0.03], [0.8, 0.8, 0.2, 0.2], (len(copied), 4)
        )
        return replace(delivery, boxes=boxes)
