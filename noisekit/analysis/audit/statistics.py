"""An audit's figures. Distances are in pixels, and outward is positive."""

from collections import Counter
from collections.abc import Callable
from typing import TypedDict

import msgspec
import numpy as np

from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.data.annotations import SIZES, Annotations
from noisekit.data.polygons import Bools

Selector = Callable[[Annotations], Bools]


class BoxErrors(TypedDict):
    mean_iou: float
    bias: float  # the mean error of an edge
    spread: float  # its standard deviation
    median_error: float  # in either direction
    p99_error: float


class MaskErrors(TypedDict):
    pairs: int
    mean_iou: float
    bias: float  # the mean of the area gained, over the outline's length
    spread: float  # its standard deviation between objects
    distance: float  # the mean distance between the two outlines


class Figures(msgspec.Struct, frozen=True):
    objects: int  # in the reference: the sum of the next three
    pairs: int
    relabelled: int
    missing: int
    extra: int
    box: BoxErrors | None
    mask: MaskErrors | None


class Confusion(msgspec.Struct, frozen=True):
    """How many objects of one class the other pass put in another."""

    reference_class: str = msgspec.field(name="from")
    other_class: str = msgspec.field(name="to")
    objects: int


class Breakdown(msgspec.Struct, frozen=True):
    """The `Figures` overall, and by the reference's sizes and classes."""

    images: int
    unshared_images: list[int]  # of each pass
    objects: int
    pairs: int
    relabelled: int
    missing: int
    extra: int
    box: BoxErrors | None
    mask: MaskErrors | None
    by_size: dict[str, Figures]
    by_class: dict[str, Figures]
    confusions: list[Confusion]  # the commonest first


def box_errors(pairs: Pairs, chosen: Bools) -> BoxErrors | None:
    edges = pairs.edges[chosen]
    if not len(edges):
        return None
    median, p99 = np.percentile(np.abs(edges), [50, 99]).tolist()
    return BoxErrors(
        mean_iou=float(pairs.box_iou[chosen].mean()),
        bias=float(edges.mean()),
        spread=float(edges.std()),
        median_error=median,
        p99_error=p99,
    )


def mask_errors(pairs: Pairs, chosen: Bools) -> MaskErrors | None:
    rows = np.flatnonzero(chosen & pairs.have_masks)
    if not len(rows):
        return None
    bias = pairs.masks.bias[rows]
    return MaskErrors(
        pairs=len(rows),
        mean_iou=float(pairs.masks.iou[rows].mean()),
        bias=float(bias.mean()),
        spread=float(bias.std()),
        distance=float(pairs.masks.distance[rows].mean()),
    )


def of_size(size: str) -> Selector:
    """`size` is one of SIZES, or "all"."""
    if size in SIZES:
        return lambda labels: labels.size_bins == SIZES.index(size)
    return lambda labels: np.ones(len(labels), bool)


def of_class(number: int) -> Selector:
    return lambda labels: labels.label == number


def figures(comparison: Comparison, select: Selector) -> Figures:
    chosen = select(comparison.matched.first)
    pairs = int(chosen.sum())
    relabelled = int(select(comparison.relabelled.first).sum())
    missing = int(select(comparison.missing).sum())
    return Figures(
        objects=pairs + relabelled + missing,
        pairs=pairs,
        relabelled=relabelled,
        missing=missing,
        extra=int(select(comparison.extra).sum()),
        box=box_errors(comparison.matched, chosen),
        mask=mask_errors(comparison.matched, chosen),
    )


def breakdown(comparison: Comparison) -> Breakdown:
    reference = comparison.matched.first
    overall = figures(comparison, of_size("all"))
    by_size = {size: figures(comparison, of_size(size)) for size in SIZES}
    by_class = {name: figures(comparison, of_class(number)) for number, name in enumerate(reference.classes)}
    return Breakdown(
        images=len(reference.images),
        unshared_images=list(comparison.unshared_images),
        **msgspec.structs.asdict(overall),
        by_size=_without_empty(by_size),
        by_class=_without_empty(by_class),
        confusions=_confusions(comparison.relabelled),
    )


def _without_empty(groups: dict[str, Figures]) -> dict[str, Figures]:
    return {name: group for name, group in groups.items() if group.objects or group.extra}


def _confusions(relabelled: Pairs) -> list[Confusion]:
    classes = relabelled.first.classes
    counts = Counter(zip(relabelled.first.label.tolist(), relabelled.second.label.tolist(), strict=True))
    return [Confusion(classes[before], classes[after], count) for (before, after), count in counts.most_common()]
