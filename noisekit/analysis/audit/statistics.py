"""An audit's figures. Distances are in pixels, and outward is positive."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypedDict

import numpy as np

from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.data.annotations import SIZES, Annotations
from noisekit.data.polygons import Bools, Floats
from noisekit.noise.replay import Errors

KEPT_ERRORS = 5000  # objects, for `replay`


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


class Figures(TypedDict):
    objects: int  # in the reference: the sum of the next three
    pairs: int
    relabelled: int
    missing: int
    extra: int
    box: BoxErrors | None
    mask: MaskErrors | None


def box_errors(pairs: Pairs, chosen: Bools) -> BoxErrors | None:
    if not len(edges := pairs.edges[chosen]):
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
    iou, bias, distance = pairs.masks[:, chosen & ~np.isnan(pairs.masks[0])]
    if not len(iou):
        return None
    return MaskErrors(
        pairs=len(iou),
        mean_iou=float(iou.mean()),
        bias=float(bias.mean()),
        spread=float(bias.std()),
        distance=float(distance.mean()),
    )


def of_size(size: str) -> Callable[[Annotations], Bools]:
    """`size` is one of SIZES, or "all"."""
    return lambda labels: labels.size_bins == SIZES.index(size) if size in SIZES else np.ones(len(labels), bool)


def figures(comparison: Comparison, choose: Callable[[Annotations], Bools]) -> Figures:
    chosen = choose(comparison.matched.first)
    pairs, relabelled, missing, extra = (
        int(choose(labels).sum())
        for labels in (comparison.matched.first, comparison.relabelled.first, comparison.missing, comparison.extra)
    )
    return Figures(
        objects=pairs + relabelled + missing,
        pairs=pairs,
        relabelled=relabelled,
        missing=missing,
        extra=extra,
        box=box_errors(comparison.matched, chosen),
        mask=mask_errors(comparison.matched, chosen),
    )


def breakdown(comparison: Comparison) -> dict[str, Any]:
    """The figures overall, and by the reference's sizes and classes."""
    classes, relabelled = comparison.missing.classes, comparison.relabelled

    def of_class(number: int) -> Callable[[Annotations], Bools]:
        return lambda labels: labels.label == number

    groups = {
        "by_size": {size: figures(comparison, of_size(size)) for size in SIZES},
        "by_class": {name: figures(comparison, of_class(number)) for number, name in enumerate(classes)},
    }
    swaps = Counter(zip(relabelled.first.label.tolist(), relabelled.second.label.tolist(), strict=True))
    return {
        "images": len(comparison.missing.images),
        "unshared_images": list(comparison.unshared_images),
        **figures(comparison, of_size("all")),
        **{
            key: {name: own for name, own in rows.items() if own["objects"] or own["extra"]}
            for key, rows in groups.items()
        },
        "confusions": [
            {"from": classes[a], "to": classes[b], "objects": count} for (a, b), count in swaps.most_common()
        ],
    }


def errors_of(comparison: Comparison) -> Errors:
    """What `replay` draws from."""

    def some(rows: Floats) -> list[Any]:
        return rows[np.sort(np.random.RandomState(0).permutation(len(rows))[:KEPT_ERRORS])].round(2).tolist()

    pairs = comparison.matched
    matched = np.hstack([pairs.first.boxes[:, 2:], pairs.edges, pairs.masks[1:].T])
    fates = [
        np.hstack([labels.boxes[:, 2:], np.tile(fate, (len(labels), 1))])
        for labels, fate in ((pairs.first, (0, 0)), (comparison.missing, (1, 0)), (comparison.relabelled.first, (0, 1)))
    ]
    kept: list[Any] = [(*row[:6], None, None) if np.isnan(row[6]) else tuple(row) for row in some(matched)]
    return Errors(
        tuple(kept),
        tuple((width, height, bool(lost), bool(renamed)) for width, height, lost, renamed in some(np.vstack(fates))),
    )
