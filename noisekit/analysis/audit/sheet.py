"""The acceptance sheet: a sweep's tolerance as limits that an audit can check."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypedDict

import msgspec
import numpy as np
from scipy.special import ndtri

from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.analysis.audit.statistics import box_errors, mask_errors, of_size
from noisekit.analysis.tolerance import SIZE_METRICS, Tolerance
from noisekit.data.annotations import Annotations, clip_boxes
from noisekit.data.checks import lacks_area
from noisekit.data.polygons import Floats, Ints
from noisekit.data.records import decode
from noisekit.errors import require_format
from noisekit.evaluate.bootstrap import draw_weights
from noisekit.evaluate.kinds import KIND_TABLE, KINDS, Kind
from noisekit.files import read_input
from noisekit.noise import Draws, Noise, add_noise

FORMAT = 1
FEWEST_AUDITED = 50
FEWEST_IMAGES = 10
SIMULATED = 2000  # objects of each size, at most
UNMATCHED = 0.05
SIZE_OF_METRIC: dict[str, Any] = {"AP": "all"} | {metric: size for size, metric in SIZE_METRICS.items()}

Pixels = Annotated[float, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Size = Literal["all", "small", "medium", "large"]
Outcome = Literal["pass", "fail", "inconclusive"]


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    kind: Kind
    size: Size
    objects: Annotated[int, msgspec.Meta(ge=1)] = FEWEST_AUDITED  # to audit
    bias: Pixels | None = None  # at most, in either direction
    spread: Pixels | None = None  # at most
    mean_iou: Share | None = None  # at least
    level: float | None = None  # of the noise that they come from


class Sheet(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    limits: list[Limits]
    unmatched: Share = UNMATCHED  # with more objects missing, extra or relabelled, the matched ones prove nothing
    uncovered: list[tuple[Kind, Size]] = []  # objects for which no level was shown to be safe
    basis: str = ""
    notes: list[str] = []
    format: int = FORMAT


def read_sheet(path: Path) -> Sheet:
    found = decode(read_input(path), Sheet, str(path))
    require_format(found.format, FORMAT, path)
    return found


class Verdict(TypedDict):
    outcome: Outcome
    reasons: list[str]
    checks: list[dict[str, Any]]  # kind, size, measure, limit, value, low, high, objects, needed, outcome


def make_sheet(
    labels: Annotations,
    noise_at: Callable[[float], Noise],
    tolerances: Sequence[Tolerance],
    biases: Sequence[Tolerance],
    basis: str,
) -> Sheet:
    """Limits are what the noise does to `labels` at the low end of each tolerance's interval.

    A noise without a bias says nothing of one. `biases` then gives the limit: the tolerances for uniform noise.
    """
    labels = labels.take(~labels.crowd & ~lacks_area(labels))
    limits, lacking = [], []
    bias_of = {(each.kind, each.metric): each.safe_level for each in biases if not each.class_name}
    for each in tolerances:
        kind, size, noise = each.kind, SIZE_OF_METRIC[each.metric], noise_at(each.safe_level or 0)
        if each.class_name or KIND_TABLE[kind].field not in noise.changes:
            continue
        rows = np.flatnonzero(of_size(size)(labels))
        some = labels.take(rows[:: len(rows) // SIMULATED + 1])
        some = replace(some if kind == "mask" else some.without_masks(), boxes=clip_boxes(some.boxes, some.sizes))
        noised = add_noise(noise, some, Draws(0, "sheet"))
        pairs = Pairs(some.take(np.isin(some.position, noised.position)), noised)
        errors = (box_errors if kind == "box" else mask_errors)(pairs, np.ones(len(pairs), bool))
        bias = errors and (abs(errors["bias"]) if noise.systematic else bias_of.get((kind, each.metric)))
        if not (errors and bias and round(bias, 2) and errors["mean_iou"] < 0.999):
            lacking.append((kind, size))
            continue
        spread = math.hypot(errors["bias"], errors["spread"])
        # Enough for a bias of half the limit to pass its check nine times in ten, with the full spread.
        objects = math.ceil(((ndtri(0.95) + ndtri(0.9)) * spread / (bias / 2)) ** 2)
        limits.append(
            Limits(
                kind=kind,
                size=size,
                objects=max(FEWEST_AUDITED, objects),
                bias=round(bias, 2),
                spread=round(spread, 2) if kind == "box" else None,
                mean_iou=round(errors["mean_iou"], 3),
                level=round(noise.level, 3),
            )
        )
    notes = [
        "The limits are what the sweep's noise does at the low end of the tolerance's 95% interval, against labels "
        "as good as the sweep's own. Pixels are those of the original images.",
        "The limit on spread is that noise's root mean square error, since scatter costs less than a bias of its size.",
    ]
    if biases:
        notes.append("The limit on bias is from a forecast for uniform noise, since this noise is more than a bias.")
    if tolerances[0].forecast:
        notes.append("Some of the sweep's levels were forecast, not trained. The limits allow for a forecast's error.")
    covered = {(each.kind, each.size) for each in limits}
    uncovered = [
        (kind, size)
        for kind in KINDS
        for size in SIZE_OF_METRIC.values()
        if (kind, "all") in lacking and size != "all" and (kind, size) not in covered
    ]
    if uncovered:
        listed = ", ".join(f"{kind} ({size})" for kind, size in uncovered)
        notes.append(f"The sweep shows no level to be safe for: {listed}. A delivery with such objects cannot pass.")
    return Sheet(limits, uncovered=uncovered, basis=basis, notes=notes)


def _estimates(values: Floats, squares: Floats, images: Ints) -> Floats:
    """(2, 2) a mean and a standard deviation, each with its standard error. Whole images are resampled."""
    owner = np.unique(images, return_inverse=True)[1]
    sums = np.array([np.bincount(owner, each) for each in (None, values, squares)], float)
    count, total, squared = np.column_stack([sums.sum(axis=1), sums @ draw_weights(sums.shape[1], 400)])
    both = np.array([total / count, np.sqrt(np.maximum(squared / count - (total / count) ** 2, 0))])
    return np.column_stack([both[:, 0], both[:, 1:].std(axis=1)])


def judge(sheet: Sheet, comparison: Comparison) -> Verdict:
    """A pass needs every figure inside its limit with 95% confidence, and a fail one outside it with as much."""
    pairs, checks = comparison.matched, []
    asked = [
        (own, name) for own in sheet.limits for name in ("bias", "spread", "mean_iou") if getattr(own, name) is not None
    ]
    for own, measure in asked:
        iou, errors = (pairs.box_iou, pairs.edges) if own.kind == "box" else (pairs.masks[0], pairs.masks[1][:, None])
        chosen, limit = of_size(own.size)(pairs.first) & ~np.isnan(iou), getattr(own, measure)
        check = {"kind": own.kind, "size": own.size, "measure": measure, "limit": limit, "needed": own.objects}
        check |= {"objects": int(chosen.sum()), "value": None, "low": None, "high": None, "outcome": "inconclusive"}
        if chosen.any():
            values, images = iou[chosen, None] if measure == "mean_iou" else errors[chosen], pairs.first.image[chosen]
            value, error = _estimates(values.mean(axis=1), np.square(values).mean(axis=1), images)[
                int(measure == "spread")
            ]
            room, half = value - limit if measure == "mean_iou" else limit - abs(value), ndtri(0.95) * error
            check |= {"value": float(value), "low": float(value - half), "high": float(value + half)}
            if len(set(images)) >= FEWEST_IMAGES:
                if room < -ndtri(1 - 0.05 / len(asked)) * error - 1e-9:
                    check["outcome"] = "fail"
                elif room >= half - 1e-9 and chosen.sum() >= own.objects:
                    check["outcome"] = "pass"
        checks.append(check)

    failed = [each for each in checks if each["outcome"] == "fail"]
    reasons = list(dict.fromkeys(map(_reason, failed or [each for each in checks if each["outcome"] != "pass"])))
    reasons += _unjudged(sheet, comparison)
    if not checks:
        reasons.append("The sheet sets no limits.")
    return Verdict(outcome="fail" if failed else "inconclusive" if reasons else "pass", reasons=reasons, checks=checks)


def _unjudged(sheet: Sheet, comparison: Comparison) -> Iterator[str]:
    """What the checks of matched objects leave out."""
    pairs, lacking = comparison.matched, comparison.unshared_images[0]
    unmatched = len(comparison.missing) + len(comparison.extra) + len(comparison.relabelled)
    for count, others, what in (
        (unmatched, len(pairs), "the objects are missing, extra or relabelled"),
        (lacking, len(pairs.first.images), "the reference's images are not in the delivery"),
    ):
        if count > sheet.unmatched * (count + others):
            yield f"{count / (count + others):.0%} of {what}, and the sheet covers {sheet.unmatched:.0%}."
    for kind, size in sheet.uncovered:
        if count := (of_size(size)(pairs.first) & (pairs.second.has_mask | (kind == "box"))).sum():
            yield f"{kind.title()}, {size} objects: there are {count}, and the sheet has no limit for them."
    if len(set(pairs.first.image)) < FEWEST_IMAGES:
        yield f"A verdict needs objects in {FEWEST_IMAGES} or more images."


def _reason(check: dict[str, Any]) -> str:
    what = f"{check['kind'].title()}, {check['size']} objects"
    if check["outcome"] != "fail" and check["objects"] < check["needed"]:
        return f"{what}: {check['objects']} were audited, and {check['needed']} are needed."
    figures = f"{check['measure'].replace('mean_iou', 'mean IoU')} is {check['value']:.3g}"
    if check["outcome"] == "fail":
        return f"{what}: {figures}, past the limit of {check['limit']:g}."
    return f"{what}: {figures}, which is not surely within {check['limit']:g}. Audit more images."
