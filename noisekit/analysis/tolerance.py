"""The most noise that keeps a share of the clean AP."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from noisekit.analysis import KEEP, UNLEARNT_AP
from noisekit.analysis.curve import RUN_ERROR, Curve, RunScores, points_of
from noisekit.analysis.forecast import Forecast, anchor_weights
from noisekit.data.polygons import Floats
from noisekit.evaluate.scores import KINDS, Kind
from noisekit.noise import Noise

FORECAST_ERROR = 0.015  # the standard deviation of a forecast AP; see docs/forecast.md
ASSUMED_FREEDOM = 4  # the weight of RUN_ERROR against the scatter that one seed shows
SIZE_METRICS = {"small": "APs", "medium": "APm", "large": "APl"}


class Tolerance(TypedDict):
    """`level` and its 95% interval. Nothing is claimed past `highest`, the highest level that was tried."""

    kind: Kind
    metric: str
    class_name: str | None
    keep: float
    clean: float
    level: float
    low: float
    high: float | None  # None if it may lie past `highest`
    highest: float
    at_least: bool  # whether even `highest` keeps enough, so that `level` is only that
    seeds: int  # those that have every level
    forecast: bool  # whether forecast points went into it


def tolerances(
    noise: Noise, results: Sequence[RunScores], forecasts: Sequence[Forecast] = (), keep: float = KEEP
) -> list[Tolerance]:
    """Overall, by size and by class. `forecasts` stand in for the levels that `results` lack."""
    found = []
    for kind in KINDS:
        own = next((scores for result in results if (scores := result.scores[kind])), None)
        classes = [("AP", name) for name in own["per_class"]] if own else []
        for metric, class_name in [("AP", None), *((each, None) for each in SIZE_METRICS.values()), *classes]:
            found.append(_tolerance(noise, results, forecasts, keep, kind, metric, class_name))
    return list(filter(None, found))


def _tolerance(
    noise: Noise,
    results: Sequence[RunScores],
    forecasts: Sequence[Forecast],
    keep: float,
    kind: Kind,
    metric: str,
    class_name: str | None,
) -> Tolerance | None:
    """Scores are joined by straight lines. The interval holds the levels at which the loss may be just the limit."""

    def curve_of(some: Sequence[RunScores]) -> Curve | None:
        return Curve.of(points_of(some, kind, metric, class_name))

    trained_levels = sorted({result.level for result in results})
    filled = [each.result for each in forecasts if each.result.level not in trained_levels]
    curve, trained = curve_of([*results, *filled]), curve_of(results)
    if not (curve and trained) or curve.levels[0] or len(curve.levels) < 2 or curve.values[:, 0].mean() < UNLEARNT_AP:
        return None
    # (levels, trained levels) how much of each trained run's luck a level's score holds
    shares = np.array([anchor_weights(noise, level, trained.levels.tolist()) for level in curve.levels])
    errors = np.zeros(len(curve.levels))
    if filled and (unaided := curve_of([each.unaided for each in forecasts if each.unaided.level in trained.levels])):
        misses = np.abs(trained.values.mean(axis=0) - unaided.values.mean(axis=0))
        # A forecast that missed an anchor by much may bend another way between the anchors too.
        errors = np.where(np.isin(curve.levels, trained.levels), 0, np.hypot(FORECAST_ERROR, shares @ misses / 2))

    grid = np.union1d(np.linspace(0, curve.levels[-1], 501), curve.levels)
    weights = np.column_stack([np.interp(grid, curve.levels, own) for own in np.eye(len(curve.levels))])
    # Between two levels the curve may start out flat, or twice as steep as the line that joins them.
    bends = weights[:, :-1] * weights[:, 1:] @ np.abs(np.diff(curve.values.mean(axis=0))) / 2
    doubt = np.hypot(weights @ errors, bends)
    weights[:, 0] -= keep
    if len(curve.values) == 1:
        doubt = np.hypot(doubt, _run_error(trained) * np.linalg.norm(weights @ shares, axis=1))
    margins = curve.estimate(weights, doubt=doubt)
    level, low, high = (_first_below_zero(grid, margin, noise.smooth_from) for margin in margins)
    if margins[2, grid >= noise.smooth_from][:1].sum() < 0:
        high = noise.smooth_from
    highest = float(curve.levels[-1])
    return Tolerance(
        kind=kind,
        metric=metric,
        class_name=class_name,
        keep=keep,
        clean=float(curve.values[:, 0].mean()),
        level=highest if level is None else level,
        low=highest if low is None else low,
        high=high,
        highest=highest,
        at_least=level is None,
        seeds=len(curve.values),
        forecast=bool(filled),
    )


def _run_error(trained: Curve) -> float:
    seen, freedom = trained.scatter(degree=2)
    assumed = (RUN_ERROR * trained.values[:, 0].mean()) ** 2
    return float(np.average([seen, assumed], weights=[freedom, ASSUMED_FREEDOM])) ** 0.5


def _first_below_zero(grid: Floats, margin: Floats, smooth_from: float) -> float | None:
    """A noise that jumps at zero has no levels to speak of below `smooth_from`, but for 0."""
    if not (margin < 0).any():
        return None
    after = max(1, int((margin < 0).argmax()))
    level = float(np.interp(0, margin[[after, after - 1]], grid[[after, after - 1]])) if margin[0] > 0 else 0.0
    return level if level >= smooth_from else 0.0
