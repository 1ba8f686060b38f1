"""One score at each level and seed, and intervals for what is worked out from it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from noisekit.data.polygons import Bools, Floats
from noisekit.evaluate import bootstrap
from noisekit.evaluate.scores import KINDS, Kind, Scores

QUANTILE = 0.975  # of a two-sided 95% interval
FEWEST_TO_SHOW_A_BEND = 3  # levels
EVEN_WITHIN = 0.25  # of the slope


class RunScores(NamedTuple):
    level: float
    seed: int
    scores: Scores
    replicates: dict[Kind, bootstrap.Table] | None = None

    def widened(self, factors: Mapping[Kind, bootstrap.Table]) -> RunScores:
        """With replicates that are fit for intervals. `factors` are the test labels' `bootstrap.widening`."""
        return self._replace(replicates=bootstrap.widened(self.replicates, factors)) if self.replicates else self


class Point(NamedTuple):
    level: float
    seed: int
    value: float
    replicates: bootstrap.Table | None = None  # (R,) the same score on resampled test sets


def points_of(results: Iterable[RunScores], kind: Kind, metric: str, class_name: str | None = None) -> list[Point]:
    """One score of each run, leaving out those that are undefined."""
    points = []
    row = None  # in the replicates; the same for all runs, which share their classes
    for level, seed, scores, replicates in results:
        table: Any = scores[kind] or {}
        per_class = table.get("per_class", {})
        value = table.get(metric) if class_name is None else per_class.get(class_name)
        if value is None:
            continue
        resampled = None
        if replicates:
            if row is None:
                row = bootstrap.row_of(metric, class_name, per_class)
            resampled = replicates[kind][row]
        points.append(Point(level, seed, value, resampled))
    return points


def kinds_of(results: Sequence[RunScores]) -> list[Kind]:
    return [kind for kind in KINDS if points_of(results, kind, "AP")]


def by_level(points: Sequence[Point]) -> dict[float, float]:
    """Means over seeds."""
    levels = sorted({point.level for point in points})
    return {level: fmean(point.value for point in points if point.level == level) for level in levels}


def means_of(
    results: Iterable[RunScores], kind: Kind, metric: str, class_name: str | None = None
) -> dict[float, float]:
    return by_level(points_of(results, kind, metric, class_name))


def whole_seeds(points: Sequence[Point]) -> list[Point]:
    """The points of the seeds that have every level, since other levels would give another answer."""
    levels = {point.level for point in points}
    seeds = [point.seed for point in points]
    return [point for point in points if seeds.count(point.seed) == len(levels)]


class Estimate(NamedTuple):
    """(..., K) values, and the ends of their 95% intervals, which are NaN where there is none."""

    value: Floats
    low: Floats
    high: Floats


class Uncertainty(NamedTuple):
    """(..., K) half-widths of 95% intervals: by each source alone, and by both."""

    seeds: Floats
    images: Floats
    total: Floats


@dataclass(frozen=True)
class Curve:
    """One score of S seeds at L levels.

    The levels of one seed share their starting weights, batches and draws, and all runs share their test images.
    So a quantity is worked out for each seed and each resampled test set first, and only then is its variance taken.
    The values may have leading axes, written `...`, so that many simulated sweeps are worked out at once.
    """

    levels: Floats  # (L,) rising
    values: Floats  # (..., S, L)
    covariance: Floats  # (L, L) of the seeds' mean over resampled test sets; NaN where too few images hold the objects

    @classmethod
    def of(cls, points: Sequence[Point]) -> Curve | None:
        points = sorted(whole_seeds(points), key=lambda point: (point.seed, point.level))
        if not points:
            return None
        levels = np.unique([point.level for point in points])
        values = np.reshape([point.value for point in points], (-1, len(levels)))
        return cls(levels, values, _covariance(points, len(levels)))

    @property
    def clean(self) -> float:
        """The mean score at the lowest level."""
        return float(self.values[..., 0].mean())

    @property
    def seeds(self) -> int:
        return self.values.shape[-2]

    @property
    def means(self) -> Floats:
        """(..., L)"""
        return self.values.mean(axis=-2)

    @property
    def is_even(self) -> Bools:
        """(...) whether the slope tells each level's change from the lowest, so that "each pixel costs" is true."""
        slope = self.means @ self.line[1:].T
        slopes_from_lowest = (self.means[..., 1:] - self.means[..., :1]) / (self.levels[1:] - self.levels[0])
        is_near = np.abs(slopes_from_lowest - slope) <= EVEN_WITHIN * np.abs(slope)
        return is_near.all(axis=-1) & (len(self.levels) >= FEWEST_TO_SHOW_A_BEND)

    @property
    def line(self) -> Floats:
        """(2, L) the weights that give the least-squares constant and slope."""
        return np.linalg.pinv(np.column_stack([np.ones_like(self.levels), self.levels]))

    def joined(self, at: Floats) -> Floats:
        """(K, L) the weights that give the score at K levels, where the means are joined by straight lines."""
        return np.column_stack([np.interp(at, self.levels, unit) for unit in np.eye(len(self.levels))])

    def estimate(self, weights: Floats) -> Estimate:
        """Each of (K, L) weighted sums of the levels' scores.

        One seed gives no interval: however many levels it has, it cannot show the luck that they share.
        """
        value = self.means @ weights.T
        half = self.uncertainty(weights).total if self.seeds > 1 else np.nan
        return Estimate(value, value - half, value + half)

    def estimate_one(self, weights: Sequence[float] | Floats) -> Estimate:
        """Of one (L,) weighted sum, without the axis K."""
        value, low, high = self.estimate(np.array([weights], float))
        return Estimate(value[..., 0], low[..., 0], high[..., 0])

    def variances(self, weights: Floats) -> tuple[Floats, Floats]:
        """(..., K) of (..., K, L) weighted sums of the means: across seeds, and across test sets."""
        by_seed = self.values @ weights.swapaxes(-1, -2)
        seed_variance = by_seed.var(axis=-2) / max(1, self.seeds - 1)
        image_variance = np.maximum(0, (weights @ self.covariance * weights).sum(axis=-1))
        return seed_variance, image_variance

    def uncertainty(self, weights: Floats) -> Uncertainty:
        """The variances across seeds and across test sets are added, with Satterthwaite's degrees of freedom.

        The total is never less than the seeds' alone. One seed adds nothing, so the caller must allow for its luck.
        """
        seed_variance, image_variance = self.variances(weights)
        seed_freedom = max(1, self.seeds - 1)
        variance = seed_variance + image_variance
        seed_share = np.divide(seed_variance, variance, out=np.zeros_like(variance), where=variance > 0)
        both = np.interp(seed_share**2 / seed_freedom, *_student_table()) * np.sqrt(variance)
        seeds = stdtrit(seed_freedom, QUANTILE) * np.sqrt(seed_variance)
        images = ndtri(QUANTILE) * np.sqrt(image_variance)
        return Uncertainty(seeds, images, np.maximum(both, seeds))


def _covariance(points: Sequence[Point], levels: int) -> Floats:
    """(L, L) from points that are ordered by seed and then by level. It is 0 if they were not resampled."""
    if any(point.replicates is None for point in points):
        return np.zeros((levels, levels))
    resampled = np.array([point.replicates for point in points], float)
    means = resampled.reshape(-1, levels, resampled.shape[1]).mean(axis=0)
    defined = np.isfinite(means).all(axis=0)
    if defined.sum() < 2:
        return np.full((levels, levels), np.nan)
    return np.atleast_2d(np.cov(means[:, defined]))


def defined(end: float | Floats) -> float | None:
    """An end of an interval, as results hold it."""
    return float(end) if np.isfinite(end) else None


@cache
def _student_table() -> tuple[Floats, Floats]:
    """Student's quantile against 1 / degrees of freedom. Looking it up is far quicker than solving for it."""
    inverse_freedom = np.linspace(1e-9, 1, 1001)
    return inverse_freedom, stdtrit(1 / inverse_freedom, QUANTILE)
