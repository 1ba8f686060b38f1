"""The levels at which one model's tolerance is forecast. They follow from its scores, and not from what was asked."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from itertools import pairwise

import numpy as np

from noisekit.analysis import UNLEARNT_AP
from noisekit.analysis.curve import RunScores, points_of
from noisekit.analysis.forecast import Forecast, anchored
from noisekit.analysis.tolerance import SIZE_METRICS
from noisekit.data.polygons import Floats
from noisekit.evaluate.scores import KINDS
from noisekit.noise import Noise

LOWEST = 1 / 16  # px
STEPS_TO_ANCHOR = 8
OVERALL = ("AP",)
EVERY_SIZE = ("AP", *SIZE_METRICS.values())


def ladder_forecasts(
    noise: Noise, score_unaided: Callable[[Noise], RunScores], trained: Mapping[float, RunScores], keep: float
) -> list[Forecast]:
    """Forecasts that pass through the `trained` levels, and enclose the tolerance closely."""
    unaided_at = cache(lambda level: score_unaided(noise.at(level)))

    def forecasts_at(levels: Iterable[float]) -> list[Forecast]:
        return anchored(noise, {level: unaided_at(level) for level in {*levels, *trained}}, trained)

    @cache
    def kept(level: float, metrics: tuple[str, ...]) -> Floats:
        (result,) = (forecast.result for forecast in forecasts_at([level]) if forecast.result.level == level)
        return _shares_kept(trained[0], result, metrics)

    if noise.systematic:
        return forecasts_at(_ladder(noise, kept, keep))
    return forecasts_at(np.linspace(0, max(trained), STEPS_TO_ANCHOR + 1).tolist())


def _ladder(noise: Noise, kept: Callable[[float, tuple[str, ...]], Floats], keep: float) -> list[float]:
    """Levels are halved until little is lost, and doubled until every size of object has lost too much.

    The step in which the overall AP gives out is then cut in two.
    """
    levels = [1.0, 2.0]
    while levels[0] > max(LOWEST, noise.smooth_from) and (kept(levels[0], EVERY_SIZE) < (1 + keep) / 2).any():
        levels.insert(0, levels[0] / 2)
    while 2 * levels[-1] <= noise.max_level:
        # The overall tolerance needs one level more, for the high end of its interval.
        if (kept(levels[-1], EVERY_SIZE) < keep).all() and (kept(levels[-2], OVERALL) < keep).all():
            break
        levels.append(2 * levels[-1])
    steps = list(pairwise(levels))
    for low, high in steps:
        if ((kept(low, OVERALL) >= keep) & (kept(high, OVERALL) < keep)).any():
            levels.append((low + high) / 2)
    return levels


def _shares_kept(clean: RunScores, noisy: RunScores, metrics: Iterable[str]) -> Floats:
    """Of each of these scores that the clean model has learnt."""
    shares = []
    for kind in KINDS:
        for metric in metrics:
            values = [point.value for point in points_of([clean, noisy], kind, metric)]
            if len(values) == 2 and values[0] >= UNLEARNT_AP:
                shares.append(values[1] / values[0])
    return np.array(shares)
