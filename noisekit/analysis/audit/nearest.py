"""The level of each noise that is most like an audit's errors, found by noising the reference and comparing."""

from dataclasses import replace
from typing import TypedDict

import numpy as np
from scipy.optimize import minimize_scalar

from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats
from noisekit.noise import Draws, add_noise, make_noise, noise_named

BOX_NOISES = ("uniform", "shrink", "radial", "relative")
SIMULATED_BOXES, SIMULATED_MASKS = 4000, 300
QUANTILES = np.linspace(0.025, 0.975, 39)
GOOD_FIT = 0.3
NO_ERROR = 0.02  # px; rounding alone moves an edge by less


class Likeness(TypedDict):
    level: float
    misfit: float | None  # for noises of shapes: 0 is the same distribution of errors, and 1 no better than no noise


class Nearest(TypedDict):
    noise: str | None  # None if the passes agree
    level: float
    fits: bool  # whether that noise is a fair likeness
    levels: dict[str, Likeness]


def nearest(comparison: Comparison) -> Nearest:
    pairs, levels = comparison.matched, {}
    found = len(pairs) + len(comparison.relabelled)
    boxes_differ = bool(len(pairs)) and np.abs(pairs.edges).mean() > NO_ERROR
    if len(pairs):
        levels = {name: _box_level(name, pairs) if boxes_differ else Likeness(level=0, misfit=0) for name in BOX_NOISES}
    if not np.isnan(pairs.masks[0]).all():
        levels["simplify"] = _simplify_level(pairs)
    levels["missing"] = Likeness(level=len(comparison.missing) / max(1, found + len(comparison.missing)), misfit=None)
    levels["class-flip"] = Likeness(level=len(comparison.relabelled) / max(1, found), misfit=None)
    name: str | None
    if boxes_differ:
        name = min(BOX_NOISES, key=lambda name: levels[name]["misfit"] or 0)
    elif "simplify" in levels and levels["simplify"]["level"]:
        name = "simplify"
    else:
        name = max(
            (name for name in levels if levels[name]["level"]), key=lambda name: levels[name]["level"], default=None
        )
    own = levels[name] if name else Likeness(level=0, misfit=None)
    return Nearest(noise=name, level=own["level"], fits=(own["misfit"] or 0) < GOOD_FIT, levels=levels)


def _profile(pairs: Pairs) -> Floats:
    """(2, Q, 4) quantiles of each edge's error, in pixels and in sides of the box."""
    return np.quantile([pairs.edges, pairs.edges / np.tile(pairs.first.boxes[:, 2:], 2)], QUANTILES, axis=1).swapaxes(
        0, 1
    )


def _sample(labels: Annotations, count: int) -> Annotations:
    """Evenly spread objects. A small file's are repeated, each time with draws of their own."""
    return replace(labels.take(np.arange(count) * len(labels) // count), position=np.arange(count))


def _box_level(name: str, pairs: Pairs) -> Likeness:
    reference, seen = _sample(pairs.first.without_masks(), SIMULATED_BOXES), _profile(pairs)
    scale = np.abs(seen).mean(axis=(1, 2)).clip(1e-9)

    def misfit(level: float) -> float:
        simulated = _profile(Pairs(reference, add_noise(make_noise(name, level), reference, Draws(0, "audit"))))
        return float((np.abs(simulated - seen).mean(axis=(1, 2)) / scale).mean())

    most = min(noise_named(name).max_level, 5 * scale[0] + 1)
    best = minimize_scalar(misfit, bounds=(0, most), method="bounded", options={"xatol": 1e-3})
    return (
        Likeness(level=round(float(best.x), 3), misfit=float(best.fun))
        if best.fun < 0.99
        else Likeness(level=0, misfit=1)
    )


def _simplify_level(pairs: Pairs) -> Likeness:
    """The level that leaves the same mean IoU of masks. It fits if it leaves the same bias too."""
    both = ~np.isnan(pairs.masks[0])
    iou, bias, distance = pairs.masks[:, both].mean(axis=1).tolist()
    reference, low, high = _sample(pairs.first.take(both), min(SIMULATED_MASKS, both.sum())), 0.1, 100.0
    if iou > 0.998:
        return Likeness(level=0, misfit=0)
    for _ in range(9):
        level = (low * high) ** 0.5
        simulated = Pairs(reference, add_noise(make_noise("simplify", level), reference, Draws(0))).masks.mean(axis=1)
        low, high = (level, high) if simulated[0] > iou else (low, level)
    return Likeness(level=round((low * high) ** 0.5, 2), misfit=min(1, abs(float(simulated[1]) - bias) / distance))
