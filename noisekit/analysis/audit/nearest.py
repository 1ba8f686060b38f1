"""The level of each noise that is most like an audit's errors, found by noising the reference and comparing."""

from dataclasses import replace

import msgspec
import numpy as np
from scipy.optimize import minimize_scalar

from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats
from noisekit.noise import Draws, add_noise, make_noise, noise_named

BOX_NOISES = ("uniform", "shrink", "radial", "relative")
SIMULATED_BOXES = 4000
SIMULATED_MASKS = 300
QUANTILES = np.linspace(0.025, 0.975, 39)
GOOD_FIT = 0.3  # a misfit
NO_FIT = 0.99
NO_ERROR = 0.02  # px; rounding alone moves an edge by less
SAME_MASKS = 0.998  # a mean IoU
SIMPLIFY_RANGE = (0.1, 100.0)  # px
BISECTIONS = 9


class Likeness(msgspec.Struct, frozen=True):
    level: float
    misfit: float | None  # for noises of shapes: 0 is the same distribution of errors, and 1 no better than no noise


class Nearest(msgspec.Struct, frozen=True):
    noise: str | None  # None if the passes agree
    level: float
    fits: bool  # whether that noise is a fair likeness
    levels: dict[str, Likeness]


NO_NOISE = Likeness(level=0, misfit=0)


def nearest_noise(comparison: Comparison) -> Nearest:
    pairs = comparison.matched
    boxes_differ = len(pairs) > 0 and bool(np.abs(pairs.edges).mean() > NO_ERROR)

    levels: dict[str, Likeness] = {}
    if len(pairs):
        for name in BOX_NOISES:
            levels[name] = _box_likeness(name, pairs) if boxes_differ else NO_NOISE
    if pairs.have_masks.any():
        levels["simplify"] = _simplify_likeness(pairs)
    missing = len(comparison.missing)
    relabelled = len(comparison.relabelled)
    present = len(pairs) + relabelled
    levels["missing"] = Likeness(level=missing / max(1, present + missing), misfit=None)
    levels["class-flip"] = Likeness(level=relabelled / max(1, present), misfit=None)

    noise = _main_noise(levels, boxes_differ)
    likeness = levels[noise] if noise else NO_NOISE
    return Nearest(noise=noise, level=likeness.level, fits=(likeness.misfit or 0) < GOOD_FIT, levels=levels)


def _main_noise(levels: dict[str, Likeness], boxes_differ: bool) -> str | None:
    """Errors of boxes come first, then those of masks, and then missing and relabelled objects."""
    if boxes_differ:
        return min(BOX_NOISES, key=lambda name: levels[name].misfit or 0)
    above_zero = [name for name, likeness in levels.items() if likeness.level]
    if "simplify" in above_zero:
        return "simplify"
    return max(above_zero, key=lambda name: levels[name].level, default=None)


def _edge_quantiles(pairs: Pairs) -> Floats:
    """(2, Q, 4) quantiles of each edge's error, in pixels and in sides of the box."""
    in_sides = pairs.edges / np.tile(pairs.first.boxes[:, 2:], 2)
    return np.quantile([pairs.edges, in_sides], QUANTILES, axis=1).swapaxes(0, 1)


def _sample(labels: Annotations, count: int) -> Annotations:
    """Evenly spread objects. A small file's are repeated, each time with draws of their own."""
    rows = np.arange(count) * len(labels) // count
    return replace(labels.take(rows), position=np.arange(count))


def _box_likeness(name: str, pairs: Pairs) -> Likeness:
    """The level whose errors of edges are distributed most like the audited ones."""
    reference = _sample(pairs.first.without_masks(), SIMULATED_BOXES)
    audited = _edge_quantiles(pairs)
    scale = np.abs(audited).mean(axis=(1, 2)).clip(1e-9)  # (2,) in pixels, and in sides

    def misfit(level: float) -> float:
        noised = add_noise(make_noise(name, level), reference, Draws(0, "audit"))
        simulated = _edge_quantiles(Pairs(reference, noised))
        gaps = np.abs(simulated - audited).mean(axis=(1, 2))
        return float((gaps / scale).mean())

    mean_pixels, _ = scale
    highest = min(noise_named(name).max_level, 5 * mean_pixels + 1)
    best = minimize_scalar(misfit, bounds=(0, highest), method="bounded", options={"xatol": 1e-3})
    if best.fun < NO_FIT:
        return Likeness(level=round(float(best.x), 3), misfit=float(best.fun))
    return Likeness(level=0, misfit=1)


def _simplify_likeness(pairs: Pairs) -> Likeness:
    """The level that leaves the same mean IoU of masks. It fits if it leaves the same bias too."""
    masked = pairs.have_masks
    iou, bias, distance = np.array(pairs.masks)[:, masked].mean(axis=1).tolist()
    if iou > SAME_MASKS:
        return NO_NOISE

    reference = _sample(pairs.first.take(masked), min(SIMULATED_MASKS, int(masked.sum())))
    low, high = SIMPLIFY_RANGE
    for _ in range(BISECTIONS):
        level = _geometric_mean(low, high)
        noised = add_noise(make_noise("simplify", level), reference, Draws(0))
        simulated = Pairs(reference, noised).masks
        if simulated.iou.mean() > iou:
            low = level
        else:
            high = level
    misfit = abs(float(simulated.bias.mean()) - bias) / distance
    return Likeness(level=round(_geometric_mean(low, high), 2), misfit=min(1, misfit))


def _geometric_mean(low: float, high: float) -> float:
    return (low * high) ** 0.5
