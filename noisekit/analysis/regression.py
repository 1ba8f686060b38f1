"""Straight lines through scores against the level of noise."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import msgspec
import numpy as np
from statsmodels.regression.linear_model import OLS, RegressionResults

from noisekit.analysis.curve import Curve, Estimate, Point, RunScores, by_level, defined, points_of, whole_seeds
from noisekit.data.polygons import Floats
from noisekit.evaluate.bootstrap import METRICS
from noisekit.evaluate.scores import KINDS, Kind

# Agnew et al. fit APs in two pieces, since it saturates. These are their names, and their ranges of levels.
SMALL_OBJECT_PIECES = {"APs 0-5": (0, 5), "APs 6-10": (6, 10)}
LAST_PIECE_ENDS = 10
FEWEST_FOR_INTERVAL = 3  # points

Method = Literal["pooled", "per-seed", "seeds-and-images"]


class Fit(msgspec.Struct, frozen=True):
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
    """`pooled` is ordinary least squares on every point, as in Agnew et al., and is for setting beside their fits.

    `per-seed` fits each seed alone, and takes Student's interval across seeds. The levels of one seed share
    their starting weights, batches and draws, so they are not independent, and pooling them overstates certainty.
    `seeds-and-images` adds the uncertainty that comes from the choice of test images.
    """

    points: Sequence[Point]
    method: Method

    @property
    def seeds(self) -> list[int]:
        return sorted({point.seed for point in self.points})

    @cached_property
    def curve(self) -> Curve:
        """What the line runs through. Until two seeds have every level, that is each level's mean, as of one seed."""
        curve = Curve.of(self.points)
        if curve and curve.seeds > 1:
            return curve
        means = by_level(self.points)
        return Curve(np.array(list(means), float), np.array([list(means.values())]), np.zeros((len(means), len(means))))

    def at(self, levels: Floats) -> Estimate:
        """The line at K levels."""
        return self._estimate(np.column_stack([np.ones_like(levels), levels]))

    def _estimate(self, contrasts: Floats) -> Estimate:
        curve = self.curve
        if self.method != "pooled" and curve.seeds > 1:
            if self.method == "per-seed":
                curve = replace(curve, covariance=np.zeros_like(curve.covariance))
            return curve.estimate(contrasts @ curve.line)
        fitted = _ols(self.points)
        if self.method != "pooled" or len(self.points) < FEWEST_FOR_INTERVAL:
            unknown = np.full(len(contrasts), np.nan)
            return Estimate(contrasts @ fitted.params, unknown, unknown)
        prediction = fitted.get_prediction(contrasts)
        return Estimate(prediction.predicted_mean, *prediction.conf_int().T)

    def fit(self, kind: Kind, metric: str, class_name: str | None = None) -> Fit:
        estimate = self._estimate(np.eye(2))
        constant, slope = estimate.value.tolist()
        constant_low, slope_low = map(defined, estimate.low)
        constant_high, slope_high = map(defined, estimate.high)
        levels = [point.level for point in self.points]
        return Fit(
            kind=kind,
            metric=metric,
            class_name=class_name,
            method=self.method,
            from_level=min(levels),
            to_level=max(levels),
            points=len(self.points),
            seeds=len(self.seeds),
            constant=constant,
            constant_low=constant_low,
            constant_high=constant_high,
            slope=slope,
            slope_low=slope_low,
            slope_high=slope_high,
            adjusted_r2=self._adjusted_r2(),
        )

    def _adjusted_r2(self) -> float | None:
        values = [point.value for point in self.points]
        if self.method != "pooled" or len(values) < FEWEST_FOR_INTERVAL or min(values) == max(values):
            return None
        return float(_ols(self.points).rsquared_adj)


def _ols(points: Sequence[Point]) -> RegressionResults:
    design = np.array([[1.0, point.level] for point in points])
    return OLS([point.value for point in points], design).fit()


def _count_levels(points: Sequence[Point]) -> int:
    return len({point.level for point in points})


def pooled(points: Sequence[Point]) -> Line | None:
    return Line(points, "pooled") if _count_levels(points) > 1 else None


def per_seed(points: Sequence[Point]) -> Line | None:
    whole = whole_seeds(points)
    levels = _count_levels(points)
    has_several_seeds = len(whole) > levels
    return Line(whole, "per-seed") if has_several_seeds and levels > 1 else None


def strictest(points: Sequence[Point]) -> Line | None:
    """The line that findings and charts show. It has no interval until two or more seeds have every level."""
    line = per_seed(points) or pooled(points)
    if line is None or (line.method == "per-seed" and points[0].replicates is None):
        return line
    return Line(line.points, "seeds-and-images")


def all_fits(results: Sequence[RunScores], noise: str, classes: Sequence[str]) -> list[Fit]:
    """For each kind, each metric's and each class's fit by every method that applies, the strictest last."""
    fits = []
    for kind in KINDS:
        for metric, class_name, points in _series(results, kind, noise, classes):
            candidates = (pooled(points), per_seed(points), strictest(points))
            lines = {line.method: line for line in candidates if line}
            fits += [line.fit(kind, metric, class_name) for line in lines.values()]
    return fits


def _series(
    results: Sequence[RunScores], kind: Kind, noise: str, classes: Sequence[str]
) -> Iterator[tuple[str, str | None, list[Point]]]:
    for metric in METRICS:
        points = points_of(results, kind, metric)
        yield metric, None, points
        if metric == "APs" and noise == "uniform" and any(point.level == LAST_PIECE_ENDS for point in points):
            for piece, (low, high) in SMALL_OBJECT_PIECES.items():
                yield piece, None, [point for point in points if low <= point.level <= high]
    for name in classes:
        yield "AP", name, points_of(results, kind, "AP", name)
