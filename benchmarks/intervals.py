"""How often each 95% interval holds the truth, in simulated sweeps, and how wide it is. About five CPU minutes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import stdtrit

from benchmarks.measure import Row, at_most
from benchmarks.simulated_sweeps import (
    AWKWARD_SHAPES,
    HIGHEST,
    KEEP,
    LEVELS,
    LUCKS,
    SHAPES,
    UNSEEN_SHAPES,
    Setting,
    Shape,
)
from noisekit.analysis.crossing import (
    Crossing,
    first_zero,
    forecast_crossing,
    grid_of,
    margin_weights,
    trained_crossing,
)
from noisekit.analysis.curve import Curve, Estimate
from noisekit.data.polygons import Floats

FLOOR = 0.92
SPREADS = (0.001, 0.01, 0.05, 0.15)
SWEEPS = 400  # for each setting
MORE_SWEEPS = 4_000  # for a setting that seems to lie near the floor, where 400 cannot tell
NEAR_FLOOR = 0.925

# The share of so many sweeps whose interval held the truth, for each quantity. It is NaN where there is no interval.
Coverage = Callable[[Setting, np.random.Generator, int], dict[str, float]]


def run(folder: Path) -> Iterator[Row]:
    shapes = [shape for family in SHAPES.values() for shape in family.values()]
    awkward = list(AWKWARD_SHAPES.values())
    unseen = list(UNSEEN_SHAPES.values())
    yield from _rows(fit_coverage, _settings(shapes, LEVELS))
    yield from _rows(tolerance_coverage, _settings(shapes, LEVELS))
    yield from _rows(tolerance_coverage, _settings(unseen, LEVELS), ", unseen shapes")
    yield from _rows(forecast_coverage, _settings(shapes + unseen, [3, 5, 11], seeds=(1, 2, 3, 5)))
    yield from _unheld_rows(tolerance_coverage, _settings(awkward, LEVELS), ", awkward")
    yield from _unheld_rows(forecast_coverage, _settings(awkward, [3, 5, 11], seeds=(1, 2, 3, 5)), ", awkward")
    yield from _unheld_rows(_pooled_coverage, _settings(shapes, LEVELS))
    for name, family in SHAPES.items():
        yield from _width_rows(name, family.values())


def _settings(shapes: Iterable[Shape], counts: Iterable[int], seeds: Iterable[int] = range(1, 6)) -> list[Setting]:
    levels = [LEVELS[count] for count in counts]
    return [Setting(*choice) for choice in product(shapes, levels, seeds, SPREADS, LUCKS.values())]


def _shares(coverage: Coverage, settings: Iterable[Setting]) -> dict[str, Floats]:
    """For each quantity, its coverage in each setting that gives it an interval."""
    random = np.random.default_rng(0)
    by_quantity: dict[str, list[float]] = {}
    for setting in settings:
        shares = coverage(setting, random, SWEEPS)
        if any(share < NEAR_FLOOR for share in shares.values()):
            shares = coverage(setting, random, MORE_SWEEPS)
        for quantity, share in shares.items():
            if not np.isnan(share):
                by_quantity.setdefault(quantity, []).append(share)
    return {quantity: np.array(shares) for quantity, shares in by_quantity.items()}


def _rows(coverage: Coverage, settings: Iterable[Setting], suffix: str = "") -> Iterator[Row]:
    for quantity, shares in _shares(coverage, settings).items():
        yield Row(quantity + suffix, _described(shares), bool(shares.min() >= FLOOR))


def _described(shares: Floats) -> str:
    below = (shares < FLOOR).sum()
    settings = f"{below} of {len(shares):,} settings under {FLOOR:.0%}"
    return f"covers {shares.mean():.1%}, {shares.min():.1%} at worst; {settings}"


def _held(interval: Estimate | Crossing, truth: Floats | float) -> float:
    """Of the quantity that is held least often, if there are several."""
    if np.isnan(interval.low).all():
        return np.nan
    return float(((interval.low <= truth) & (truth <= interval.high)).mean(axis=0).min())


def fit_coverage(setting: Setting, random: np.random.Generator, sweeps: int) -> dict[str, float]:
    simulated = setting.trained(random, sweeps)
    curve = simulated.curve
    constant, slope = curve.line[:, None]
    each_level = np.eye(len(curve.levels))
    weights = {
        "constant": constant,
        "slope": slope,
        "a line's band": constant + slope * np.array([[0], [HIGHEST / 2], [HIGHEST]]),
        "a level's bar": each_level,
        "a loss, or the refinement gain": each_level[:1] - each_level[-1:],
    }
    shares = {name: _held(curve.estimate(rows), rows @ simulated.truth) for name, rows in weights.items()}
    shares["the finding: a slope or a loss"] = _finding_held(curve, simulated.truth)
    seeds_alone = replace(curve, covariance=np.zeros_like(curve.covariance))
    shares["per-seed constant and slope"] = _held(
        seeds_alone.estimate(curve.line), simulated.on_these_images @ curve.line.T
    )
    return shares


def _finding_held(curve: Curve, truth: Floats) -> float:
    """The scores themselves decide which of the two a finding states."""
    each_level = np.eye(len(curve.levels))
    weights = np.array([curve.line[1], each_level[0] - each_level[-1]])
    estimate = curve.estimate(weights)
    states_slope = curve.is_even & (estimate.high[:, 0] < 0)
    low, high, true_value = (
        np.where(states_slope, both[..., 0], both[..., 1]) for both in (estimate.low, estimate.high, weights @ truth)
    )
    return _held(Estimate(true_value, low, high), true_value)


def tolerance_coverage(setting: Setting, random: np.random.Generator, sweeps: int) -> dict[str, float]:
    return {"tolerance": _held(trained_crossing(setting.trained(random, sweeps).curve, KEEP), setting.tolerance())}


def forecast_coverage(setting: Setting, random: np.random.Generator, sweeps: int) -> dict[str, float]:
    """The forecast's own error is drawn as the method assumes it."""
    shares = {}
    for name, anchors in (("the clean run", [0]), ("one anchor", [0, HIGHEST])):
        curve, unaided = setting.forecast(random, sweeps, anchored=len(anchors) > 1)
        crossing = forecast_crossing(curve, unaided, np.array(anchors), KEEP)
        shares[f"tolerance, forecast from {name}"] = _held(crossing, setting.tolerance())
    return shares


def _unheld_rows(coverage: Coverage, settings: Iterable[Setting], suffix: str = "") -> Iterator[Row]:
    """Without a floor, for what docs/method.md gives as a limit of the method."""
    for quantity, shares in _shares(coverage, settings).items():
        yield Row(quantity + suffix, _described(shares))


def _pooled_coverage(setting: Setting, random: np.random.Generator, sweeps: int) -> dict[str, float]:
    simulated = setting.trained(random, sweeps)
    curve = simulated.curve
    freedom = curve.seeds * len(curve.levels) - 2
    if not freedom:
        return {}
    fitted = curve.means @ curve.line.T
    residuals = curve.values - (fitted[:, :1] + fitted[:, 1:] * curve.levels)[:, None]
    scatter = np.square(residuals).sum(axis=(1, 2))[:, None] / freedom
    half = stdtrit(freedom, 0.975) * np.sqrt(scatter * np.square(curve.line).sum(axis=1) / curve.seeds)
    estimate = Estimate(fitted, fitted - half, fitted + half)
    return {
        "pooled fit, for these seeds and test images": _held(estimate, simulated.with_these_seeds @ curve.line.T),
        "pooled fit, for any": _held(estimate, curve.line @ simulated.truth),
    }


def _width_rows(name: str, shapes: Iterable[Shape]) -> Iterator[Row]:
    """On five levels and three seeds. The intervals of fits are worked out as in 0.1.0."""
    random = np.random.default_rng(0)
    widths = np.array([tolerance_widths(setting, random, 1_000) for setting in _settings(shapes, [5], seeds=[3])])
    now, before = widths[widths[:, 1] > 0.01].T
    yield at_most(f"tolerance's width against 0.1.0's, {name}", now.sum() / before.sum(), 1.2, "x", 2)
    yield Row("  in single settings", f"{(now / before).min():8.2f}x to {(now / before).max():.2f}x")


def tolerance_widths(setting: Setting, random: np.random.Generator, sweeps: int) -> tuple[float, float]:
    """The interval's mean width, up to the highest level: now, and by the method of release 0.1.0."""
    curve = setting.trained(random, sweeps).curve
    crossing = trained_crossing(curve, KEEP)
    now = np.minimum(crossing.high, HIGHEST) - np.minimum(crossing.low, HIGHEST)
    low, high = released_interval(curve)
    return float(now.mean()), float((high - low).mean())


def released_interval(curve: Curve) -> tuple[Floats, Floats]:
    """Release 0.1.0 allowed for one fixed bend, as a variance, and ended where the upper margin first fell below 0."""
    grid = grid_of(curve.levels)
    joined = curve.joined(grid)
    bend = np.abs(np.diff(curve.means)) @ (joined[:, :-1] * joined[:, 1:]).T / 2
    weights = margin_weights(curve, KEEP)
    by_seed = curve.values @ weights.T
    seed_variance = by_seed.var(axis=1, ddof=1) / curve.seeds
    variance = seed_variance + (weights @ curve.covariance * weights).sum(axis=1) + bend**2
    freedom = (curve.seeds - 1) / np.maximum(seed_variance / variance, 1e-3) ** 2
    half = np.maximum(
        stdtrit(freedom, 0.975) * np.sqrt(variance), stdtrit(curve.seeds - 1, 0.975) * np.sqrt(seed_variance)
    )
    margin = by_seed.mean(axis=1)
    low = first_zero(grid, margin - half, margin < half)
    high = first_zero(grid, margin + half, margin < -half)
    return np.minimum(low, HIGHEST), np.minimum(high, HIGHEST)
