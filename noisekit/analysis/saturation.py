"""A curve that levels off, for scores that a line fits badly, such as the AP of small objects."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from scipy.special import fdtrc

from noisekit.analysis.curve import Curve, Point, RunScores, points_of
from noisekit.data.polygons import Floats
from noisekit.evaluate.bootstrap import METRICS
from noisekit.evaluate.scores import KINDS, Kind

SIGNIFICANCE = 0.05


class Saturation(TypedDict):
    """score = floor + (constant - floor) × exp(-level / scale)"""

    kind: Kind
    metric: str
    constant: float
    floor: float
    scale: float
    residual: float  # the standard deviation of the runs about the curve
    line_residual: float  # and about a line


def along(fit: Saturation, levels: Floats) -> Floats:
    return fit["floor"] + (fit["constant"] - fit["floor"]) * np.exp(-levels / fit["scale"])


def saturations(results: Sequence[RunScores]) -> list[Saturation]:
    fits = (saturation(points_of(results, kind, metric), kind, metric) for kind in KINDS for metric in METRICS)
    return list(filter(None, fits))


def saturation(points: Sequence[Point], kind: Kind, metric: str) -> Saturation | None:
    """The least-squares curve, if an F test prefers it to a line. Each seed keeps an offset of its own."""
    curve = Curve.of(points)
    if curve is None or len(curve.levels) < 4:
        return None
    levels, seeds = curve.levels, len(curve.values)
    values = curve.values - curve.values.mean(axis=1, keepdims=True) + curve.values.mean()

    def fitted(shape: Floats) -> tuple[float, float, float]:
        height, floor = np.polyfit(shape, values.mean(axis=0), 1)
        if floor < 0 and shape is not levels:
            height, floor = shape @ values.mean(axis=0) / (shape @ shape), 0
        return float(np.square(values - floor - height * shape).sum()), float(height), float(floor)

    scales = levels[-1] * np.geomspace(0.03, 30, 300)
    (error, height, floor), scale = min((fitted(np.exp(-levels / scale)), float(scale)) for scale in scales)
    straight, freedom = fitted(levels)[0], values.size - seeds - 2
    gain = (straight - error) / max(error / freedom, 1e-10)
    if height <= 0 or gain <= 0 or fdtrc(1, freedom, gain) > SIGNIFICANCE:
        return None
    return Saturation(
        kind=kind,
        metric=metric,
        constant=floor + height,
        floor=floor,
        scale=scale,
        residual=(error / freedom) ** 0.5,
        line_residual=(straight / (freedom + 1)) ** 0.5,
    )
