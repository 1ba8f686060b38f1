"""The most noise that keeps a share of the clean AP."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from noisekit.analysis import KEEP, UNLEARNT_AP
from noisekit.analysis.curve import RUN_ERROR, Curve, RunScores, points_of
from noisekit.analysis.forecast import Forecast, anchor_weights
from noisekit.data.polygons import Floats
from noisekit.evaluate.scores import KINDS, Kind
from noisekit.noise import Noise

FORECAST_ERROR = 0.015  # the standard deviation of a forecast AP; see docs/forecast.md
ASSUMED_FREEDOM = 4  # the weight of RUN_ERROR against the scatter that one seed shows
GRID_POINTS = 501  # levels at which the curve is looked at
SIZE_METRICS = {"small": "APs", "medium": "APm", "large": "APl"}


class Tolerance(msgspec.Struct, frozen=True):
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
    candidates = [
        _tolerance(noise, results, forecasts, keep, kind, metric, class_name)
        for kind in KINDS
        for metric, class_name in _metrics_and_classes(results, kind)
    ]
    return [tolerance for tolerance in candidates if tolerance]


def _metrics_and_classes(results: Sequence[RunScores], kind: Kind) -> Iterator[tuple[str, str | None]]:
    for metric in ("AP", *SIZE_METRICS.values()):
        yield metric, None
    first_scores = next(filter(None, (result.scores[kind] for result in results)), None)
    if first_scores:
        for class_name in first_scores["per_class"]:
            yield "AP", class_name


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

    def curve_of(runs: Sequence[RunScores]) -> Curve | None:
        return Curve.of(points_of(runs, kind, metric, class_name))

    trained_levels = {result.level for result in results}
    filled = [forecast.result for forecast in forecasts if forecast.result.level not in trained_levels]
    curve = curve_of([*results, *filled])
    trained = curve_of(results)
    if curve is None or trained is None:
        return None
    if curve.levels[0] != 0 or len(curve.levels) < 2 or curve.clean < UNLEARNT_AP:
        return None

    # (levels, trained levels) how much of each trained run's luck a level's score holds
    shares = np.array([anchor_weights(noise, level, trained.levels.tolist()) for level in curve.levels])
    forecast_errors = np.zeros(len(curve.levels))
    if filled:
        unaided = curve_of([each.unaided for each in forecasts if each.unaided.level in trained.levels])
        if unaided:
            forecast_errors = _forecast_errors(curve, trained, unaided, shares)

    grid = np.union1d(np.linspace(0, curve.levels[-1], GRID_POINTS), curve.levels)
    margin, margin_low, margin_high = _margins(grid, curve, trained, shares, forecast_errors, keep)
    level = _first_below_zero(grid, margin, noise.smooth_from)
    low = _first_below_zero(grid, margin_low, noise.smooth_from)
    high = _first_below_zero(grid, margin_high, noise.smooth_from)
    past_the_jump = margin_high[grid >= noise.smooth_from]
    if len(past_the_jump) and past_the_jump[0] < 0:
        high = noise.smooth_from
    highest = float(curve.levels[-1])
    return Tolerance(
        kind=kind,
        metric=metric,
        class_name=class_name,
        keep=keep,
        clean=curve.clean,
        level=highest if level is None else level,
        low=highest if low is None else low,
        high=high,
        highest=highest,
        at_least=level is None,
        seeds=curve.seeds,
        forecast=bool(filled),
    )


def _forecast_errors(curve: Curve, trained: Curve, unaided: Curve, shares: Floats) -> Floats:
    """(L,) the standard deviation of each level's forecast, which is 0 where it was trained."""
    misses = np.abs(trained.means - unaided.means)
    # A forecast that missed an anchor by much may bend another way between the anchors too.
    errors = np.hypot(FORECAST_ERROR, shares @ misses / 2)
    return np.where(np.isin(curve.levels, trained.levels), 0, errors)


def _margins(
    grid: Floats, curve: Curve, trained: Curve, shares: Floats, forecast_errors: Floats, keep: float
) -> Floats:
    """(3, G) how far the score lies above `keep` of the clean one, and the ends of that margin's interval."""
    weights = np.column_stack([np.interp(grid, curve.levels, one_hot) for one_hot in np.eye(len(curve.levels))])
    # Between two levels the curve may start out flat, or twice as steep as the line that joins them.
    bends = weights[:, :-1] * weights[:, 1:] @ np.abs(np.diff(curve.means)) / 2
    doubt = np.hypot(weights @ forecast_errors, bends)
    weights[:, 0] -= keep
    if curve.seeds == 1:
        doubt = np.hypot(doubt, _run_error(trained) * np.linalg.norm(weights @ shares, axis=1))
    return curve.estimate(weights, doubt=doubt)


def _run_error(trained: Curve) -> float:
    """The standard deviation of one run: between what its scatter shows and what is assumed."""
    seen, freedom = trained.scatter(degree=2)
    assumed = (RUN_ERROR * trained.values[:, 0].mean()) ** 2
    return float(np.average([seen, assumed], weights=[freedom, ASSUMED_FREEDOM])) ** 0.5


def _first_below_zero(grid: Floats, margin: Floats, smooth_from: float) -> float | None:
    """A noise that jumps at zero has no levels to speak of below `smooth_from`, but for 0."""
    below = np.flatnonzero(margin < 0)
    if not len(below):
        return None
    level = 0.0
    if margin[0] > 0:
        crossing = [below[0], below[0] - 1]  # by rising margin, as `interp` needs
        level = float(np.interp(0, margin[crossing], grid[crossing]))
    return level if level >= smooth_from else 0.0
