"""Straight lines through scores against the level of noise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

import numpy as np
from statsmodels.regression.linear_model import OLS, RegressionResults

from noisekit.analysis.curve import Curve, Point, RunScores, points_of, whole_seeds
from noisekit.data.polygons import Floats
from noisekit.evaluate.bootstrap import METRICS
from noisekit.evaluate.scores import KINDS, Kind

SMALL_OBJECT_RANGES = ((0, 5), (6, 10))  # Agnew et al. fit APs in two pieces, since it saturates

Method = Literal["pooled", "per-seed", "seeds-and-images"]


class Fit(TypedDict):
    """score = constant + slope × level, with 95% intervals. What is undefined is None."""

    kind: Kind
    metric: str
    class_name: str | None
    method: Method
    from_level: float
    to_level: float
    points: int
    seeds: int
    constant: float
    constant_low: float | None
    constant_high: float | None
    slope: float
    slope_low: float | None
    slope_high: float | None
    adjusted_r2: float | None


@dataclass(frozen=True)
class Line:
    """`pooled` is ordinary least squares on every point, as in Agnew et al.

    `per-seed` fits each seed alone, and takes Student's interval across seeds. The levels of one seed share
    their starting weights, batches and draws, so they are not independent, and pooling them overstates certainty.
    `seeds-and-images` adds the uncertainty that comes from the choice of test images.
    """

    points: Sequence[Point]
    method: Method

    @property
    def seeds(self) -> list[int]:
        return sorted({point.seed for point in self.points})

    def at(self, levels: Floats) -> Floats:
        """(3, K) the line at K levels, and the low and high ends of its interval, which are NaN without one."""
        return self._estimate(np.column_stack([np.ones_like(levels), levels]))

    def _estimate(self, contrasts: Floats) -> Floats:
        if self.method != "pooled" and (curve := Curve.of(self.points)):
            curve = curve if self.method == "seeds-and-images" else replace(curve, replicates=curve.replicates[:, :0])
            return curve.estimate(contrasts @ curve.line, curve.scatter())
        fitted = _ols(self.points)
        if len(self.points) < 3:
            return np.vstack([contrasts @ fitted.params, np.full((2, len(contrasts)), np.nan)])
        prediction = fitted.get_prediction(contrasts)
        return np.vstack([prediction.predicted_mean, prediction.conf_int().T])

    def fit(self, kind: Kind, metric: str, class_name: str | None = None) -> Fit:
        constant, slope = self._estimate(np.eye(2)).T.tolist()
        levels, _, values, _ = zip(*self.points, strict=True)
        explains = self.method == "pooled" and len(values) > 2 and min(values) < max(values)
        return {
            "kind": kind,
            "metric": metric,
            "class_name": class_name,
            "method": self.method,
            "from_level": min(levels),
            "to_level": max(levels),
            "points": len(values),
            "seeds": len(self.seeds),
            "constant": constant[0],
            "constant_low": _defined(constant[1]),
            "constant_high": _defined(constant[2]),
            "slope": slope[0],
            "slope_low": _defined(slope[1]),
            "slope_high": _defined(slope[2]),
            "adjusted_r2": float(_ols(self.points).rsquared_adj) if explains else None,
        }


def _ols(points: Sequence[Point]) -> RegressionResults:
    return OLS([point.value for point in points], np.array([[1.0, point.level] for point in points])).fit()


def _defined(value: float) -> float | None:
    return value if math.isfinite(value) else None


def pooled(points: Sequence[Point]) -> Line | None:
    return Line(points, "pooled") if len({point.level for point in points}) > 1 else None


def per_seed(points: Sequence[Point]) -> Line | None:
    whole = whole_seeds(points)
    return Line(whole, "per-seed") if len(whole) > len({point.level for point in points}) > 1 else None


def strictest(points: Sequence[Point]) -> Line | None:
    """A line per seed where two or more seeds have every level, and with the test images' share where it is known."""
    line = per_seed(points) or pooled(points)
    usable = line and (line.method == "per-seed" or (len(line.seeds) == 1 and len(points) > 2))
    return Line(line.points, "seeds-and-images") if line and usable and points[0].replicates is not None else line


def all_fits(results: Sequence[RunScores], noise: str, classes: Sequence[str]) -> list[Fit]:
    """For boxes and masks, each metric's and each class's fit by every method that applies, the strictest last."""
    fits = []
    for kind in KINDS:
        for metric, class_name, points in _series(results, kind, noise, classes):
            lines = {line.method: line for line in (pooled(points), per_seed(points), strictest(points)) if line}
            fits += [line.fit(kind, metric, class_name) for line in lines.values()]
    return fits


def _series(
    results: Sequence[RunScores], kind: Kind, noise: str, classes: Sequence[str]
) -> Iterator[tuple[str, str | None, list[Point]]]:
    for metric in METRICS:
        points = points_of(results, kind, metric)
        yield metric, None, points
        if metric == "APs" and noise == "uniform" and any(point.level == 10 for point in points):
            for low, high in SMALL_OBJECT_RANGES:
                yield f"APs {low}-{high}", None, [point for point in points if low <= point.level <= high]
    for name in classes:
        yield "AP", name, points_of(results, kind, "AP", name)
