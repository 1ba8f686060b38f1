"""Made-up deliveries, on which a sheet is tried while it is drawn up."""

import math
from dataclasses import replace

import numpy as np

from noisekit.analysis.audit.acceptance.ledger import Fate, Ledger, ShapeErrors
from noisekit.analysis.audit.acceptance.sheet import Shape, Sheet
from noisekit.analysis.audit.acceptance.sides import sides_of
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats

SIMULATED = 30_000  # objects
FAULTS = ("gross", "wrong_class", "missing", "extra", "mask_missing")
FAR_OFF = 1e4  # px
GOLDEN = (math.sqrt(5) - 1) / 2
TAIL = 3  # the degrees of freedom of Student's t, for the edges' errors


def flawless_of(objects: Annotations) -> tuple[Ledger, int]:
    """The objects against themselves, repeated until there are many, and the number of images that makes."""

    def errors(kind: Shape) -> ShapeErrors:
        sides = sides_of(objects, kind)
        iou = np.where(objects.has_mask | (kind == "box"), 1, np.nan)
        return ShapeErrors(iou, np.zeros_like(sides), np.zeros_like(sides), sides)

    once = Ledger(
        classes=objects.classes,
        image=objects.image,
        label=objects.label,
        size=objects.size_bins,
        fate=np.full(len(objects), Fate.PAIRED),
        wants_mask=objects.has_mask,
        errors={"box": errors("box"), "mask": errors("mask")},
    )
    copies = math.ceil(SIMULATED / len(once))
    many = once.take(np.tile(np.arange(len(once)), copies))
    image = many.image + len(objects.images) * np.repeat(np.arange(copies), len(once))
    return replace(many, image=image), copies * len(objects.images)


def at_half(sheet: Sheet, flawless: Ledger, *, outward: bool) -> Ledger:
    """A delivery at half of every limit, on one side of the true edges, with long-tailed errors."""
    random = np.random.RandomState(0)
    shares = {name: getattr(sheet.rates, name) or 0 for name in FAULTS}
    # Steps of the golden ratio through the objects of each class give even a rare class its share of each fault.
    places = np.empty(len(flawless))
    places[np.lexsort((random.random(len(flawless)), flawless.label))] = np.arange(len(flawless)) * GOLDEN % 1
    fault = np.array([*shares, "fine"])[np.searchsorted(np.cumsum(list(shares.values())) / 2, places)]
    fate = np.full(len(flawless), Fate.PAIRED)
    fate[fault == "wrong_class"] = Fate.WRONG_CLASS
    fate[fault == "missing"] = Fate.MISSING
    fate[fault == "extra"] = Fate.EXTRA
    is_gross = fault == "gross"
    lacks_mask = fault == "mask_missing"

    def errors(kind: Shape) -> ShapeErrors:
        exact = flawless.errors[kind]
        scatter = random.standard_t(TAIL, exact.offsets.shape) / math.sqrt(TAIL / (TAIL - 2))
        offsets: Floats = np.zeros_like(scatter)
        for row in sheet.limits:
            chosen = flawless.of_size(row.size) & (row.kind == kind)
            bias = (row.outward or 0) if outward else -(row.inward or 0)
            offsets[chosen] = (bias + (row.spread or 0) * scatter[chosen]) / 2
        offsets[is_gross] = FAR_OFF
        iou = np.where(is_gross, 0, exact.iou)
        iou[np.isnan(exact.iou) | (fate != Fate.PAIRED) | (lacks_mask & (kind == "mask"))] = np.nan
        offsets[np.isnan(iou)] = np.nan
        return ShapeErrors(iou, offsets, np.abs(offsets), exact.sides)

    wants_mask = flawless.wants_mask & (fate == Fate.PAIRED)
    return replace(flawless, fate=fate, wants_mask=wants_mask, errors={kind: errors(kind) for kind in flawless.errors})
