"""The most noise that keeps a share of the clean AP."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np

from noisekit.analysis import KEEP, UNLEARNT_AP
from noisekit.analysis.crossing import (
    Crossing,
    forecast_crossing,
    grid_of,
    margin_weights,
    room_for_forecast,
    room_to_bend,
    trained_crossing,
)
from noisekit.analysis.curve import Curve, RunScores, defined, points_of
from noisekit.analysis.forecast import Forecast
from noisekit.data.polygons import Floats
from noisekit.evaluate.kinds import KIND_TABLE, KINDS, Kind
from noisekit.noise import Noise

SIZE_METRICS = {"small": "APs", "medium": "APm", "large": "APl"}
LEAST_FIRM = 0.1  # a low end under this share of the tolerance would ask for far better labels than the model needs

Doubt = Literal["seeds", "images", "levels", "forecast"]


class Tolerance(msgspec.Struct, frozen=True):
    """`level` and its 95% interval. Nothing is claimed past `highest`, the highest level that was tried."""

    kind: Kind
    metric: str
    class_name: str | None
    keep: float
    clean: float
    level: float
    low: float | None  # None if there is no interval
    high: float | None  # None then too, or if it may lie past `highest`
    highest: float
    at_least: bool  # whether even `highest` keeps enough, so that `level` is only that
    seeds: int  # those that have every level
    forecast: bool  # whether forecast points went into it
    limited_by: Doubt  # why there is no interval, or what does most to lower its low end

    @property
    def is_overall(self) -> bool:
        return self.metric == "AP" and self.class_name is None

    @property
    def safe_level(self) -> float | None:
        """The level that a contract may allow, if the evidence can carry one."""
        if not self.low or self.low < LEAST_FIRM * self.level:
            return None
        return self.low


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


def deciding(limits: Sequence[Tolerance], noise: Noise) -> list[Tolerance]:
    """The overall tolerances of the kinds whose labels the noise moves, or of all kinds if it moves none."""
    overall = [tolerance for tolerance in limits if tolerance.is_overall]
    return [tolerance for tolerance in overall if KIND_TABLE[tolerance.kind].field in noise.changes] or overall


def carries_sheet(limits: Sequence[Tolerance], noise: Noise) -> bool:
    """Whether an acceptance sheet can rest on these tolerances."""
    safe_levels = [tolerance.safe_level for tolerance in deciding(limits, noise)]
    return noise.moves_shapes and bool(safe_levels) and None not in safe_levels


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

    unaided = curve_of([forecast.unaided for forecast in forecasts]) if filled and noise.systematic else None
    if unaided:
        crossing = forecast_crossing(curve, unaided, trained.levels, keep)
        limited_by = _main_doubt(curve, keep, crossing, room_for_forecast(curve, unaided, trained.levels).below)
    else:
        crossing = trained_crossing(trained, keep)
        limited_by = _main_doubt(trained, keep, crossing, None)
        if filled:
            # Between the anchors of such a noise, a forecast only assumes a shape. It cannot narrow the interval.
            level = trained_crossing(curve, keep).level
            crossing = Crossing(level, np.minimum(level, crossing.low), np.maximum(level, crossing.high))

    highest = float(curve.levels[-1])
    level, low, high = _outside_the_jump(crossing, noise.smooth_from)
    return Tolerance(
        kind=kind,
        metric=metric,
        class_name=class_name,
        keep=keep,
        clean=curve.clean,
        level=min(float(level), highest),
        low=defined(np.minimum(low, highest)),
        high=defined(high),
        highest=highest,
        at_least=bool(np.isinf(level)),
        seeds=curve.seeds,
        forecast=bool(filled),
        limited_by=limited_by,
    )


def _outside_the_jump(crossing: Crossing, smooth_from: float) -> Crossing:
    """A noise that jumps at zero has no levels to speak of below `smooth_from`, but for 0."""
    return Crossing(
        level=np.where(crossing.level < smooth_from, 0, crossing.level),
        low=np.where(crossing.low < smooth_from, 0, crossing.low),
        high=np.maximum(crossing.high, smooth_from),
    )


def _main_doubt(curve: Curve, keep: float, crossing: Crossing, forecast_room: Floats | None) -> Doubt:
    if np.isnan(crossing.low):
        return "images" if np.isnan(curve.covariance).any() else "seeds"
    grid = grid_of(curve.levels)
    at_low = np.clip(np.searchsorted(grid, crossing.low), 1, len(grid) - 1)
    luck = curve.uncertainty(margin_weights(curve, keep))
    doubts: dict[Doubt, Floats] = {"seeds": luck.seeds, "images": luck.images, "levels": room_to_bend(curve).below}
    if forecast_room is not None:
        doubts["forecast"] = forecast_room
    return max(doubts, key=lambda doubt: doubts[doubt][at_low])
