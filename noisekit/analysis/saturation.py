"""A curve that levels off, for scores that a line fits badly, such as the AP of small objects."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from scipy.special import fdtrc

from noisekit.analysis.curve import Curve, Point, RunScores, points_of
from noisekit.data.polygons import Floats
from noisekit.evaluate.bootstrap import METRICS
from noisekit.evaluate.scores import KINDS, Kind

SIGNIFICANCE = 0.05
FEWEST_LEVELS = 4
SCALES = np.geomspace(0.03, 30, 300)  # those that are tried, as multiples of the highest level
LEAST_VARIANCE = 1e-10


class Saturation(msgspec.Struct, frozen=True):
    """score = floor + (constant - floor) × exp(-level / scale)"""

    kind: Kind
    metric: str
    constant: float
    floor: float
    scale: float
    residual: float  # the standard deviation of the runs about the curve
    line_residual: float  # and about a line


class _LeastSquares(NamedTuple):
    """score = floor + height × shape"""

    error: float  # the sum of squares
    height: float
    floor: float


def along(fit: Saturation, levels: Floats) -> Floats:
    return fit.floor + (fit.constant - fit.floor) * np.exp(-levels / fit.scale)


def saturations(results: Sequence[RunScores]) -> list[Saturation]:
    fits = (saturation(points_of(results, kind, metric), kind, metric) for kind in KINDS for metric in METRICS)
    return [fit for fit in fits if fit]


def saturation(points: Sequence[Point], kind: Kind, metric: str) -> Saturation | None:
    """The least-squares curve, if an F test prefers it to a line. Each seed keeps an offset of its own."""
    curve = Curve.of(points)
    if curve is None or len(curve.levels) < FEWEST_LEVELS:
        return None
    levels = curve.levels
    values = curve.values - curve.values.mean(axis=1, keepdims=True) + curve.values.mean()
    best, scale = min(
        (_least_squares(np.exp(-levels / scale), values, floor_at_least_0=True), float(scale))
        for scale in levels[-1] * SCALES
    )
    line = _least_squares(levels, values, floor_at_least_0=False)
    freedom = values.size - curve.seeds - 2  # an offset for each seed, the height and the scale
    f_statistic = (line.error - best.error) / max(best.error / freedom, LEAST_VARIANCE)
    if best.height <= 0 or f_statistic <= 0 or fdtrc(1, freedom, f_statistic) > SIGNIFICANCE:
        return None
    return Saturation(
        kind=kind,
        metric=metric,
        constant=best.floor + best.height,
        floor=best.floor,
        scale=scale,
        residual=(best.error / freedom) ** 0.5,
        line_residual=(line.error / (freedom + 1)) ** 0.5,
    )


def _least_squares(shape: Floats, values: Floats, *, floor_at_least_0: bool) -> _LeastSquares:
    """Of an (L,) shape to (S, L) scores."""
    means = values.mean(axis=0)
    height, floor = np.polyfit(shape, means, 1)
    if floor_at_least_0 and floor < 0:
        height = shape @ means / (shape @ shape)
        floor = 0
    error = np.square(values - floor - height * shape).sum()
    return _LeastSquares(float(error), float(height), float(floor))
