"""One score at each level and seed, and intervals for what is worked out from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit

from noisekit.data.polygons import Floats
from noisekit.evaluate import bootstrap
from noisekit.evaluate.scores import KINDS, Kind, Scores

RUN_ERROR = 0.02  # of the clean AP: how much two trainings are taken to differ, where one seed cannot show it
QUANTILE = 0.975  # of a two-sided 95% interval
ESTIMATE_LOW_HIGH = np.array([[0], [-1], [1]])  # in half widths from the mean
LEAST_SHARE = 1e-3  # of the seeds in a variance, which keeps its degrees of freedom finite


class RunScores(NamedTuple):
    level: float
    seed: int
    scores: Scores
    replicates: dict[Kind, bootstrap.Table] | None = None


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


@dataclass(frozen=True)
class Curve:
    """S seeds at L levels.

    The levels of one seed share their starting weights, batches and draws, and all runs share their test images.
    So a quantity is worked out for each seed and each replicate first, and only then is its variance taken.
    """

    levels: Floats  # (L,) rising
    values: Floats  # (S, L)
    replicates: Floats  # (L, R) means over the seeds; R may be 0

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Curve | None":
        points = sorted(whole_seeds(points), key=lambda point: (point.seed, point.level))
        if not points:
            return None
        levels = np.unique([point.level for point in points])
        values = np.reshape([point.value for point in points], (-1, len(levels)))
        resampled = np.array([() if point.replicates is None else point.replicates for point in points], float)
        means = resampled.reshape(*values.shape, resampled.shape[1]).mean(axis=0)
        defined = np.isfinite(means).all(axis=0)
        return cls(levels, values, means[:, defined])

    @property
    def means(self) -> Floats:
        """(L,) over the seeds."""
        return self.values.mean(axis=0)

    @property
    def clean(self) -> float:
        """The mean score at the lowest level."""
        return float(self.values[:, 0].mean())

    @property
    def seeds(self) -> int:
        return len(self.values)

    @property
    def line(self) -> Floats:
        """(2, L) the weights that give the least-squares constant and slope."""
        return np.linalg.pinv(np.column_stack([np.ones_like(self.levels), self.levels]))

    def scatter(self, degree: int = 1) -> tuple[float, int]:
        """The variance of the mean scores about their line, or another polynomial, and its degrees of freedom."""
        freedom = len(self.levels) - degree - 1
        if freedom <= 0:
            return 0.0, 0
        fitted = np.polyval(np.polyfit(self.levels, self.means, degree), self.levels)
        return float(np.square(self.means - fitted).sum()) / freedom, freedom

    def estimate(self, weights: Floats, lone: tuple[float, int] = (0, 1), doubt: Floats | float = 0) -> Floats:
        """(3, K) each of (K, L) weighted sums of the levels' scores, and the ends of its 95% interval.

        The variances across seeds and across test sets are added, with Satterthwaite's degrees of freedom, but
        the interval is never narrower than the seeds' alone. Where there is one seed, `lone` stands in: the variance
        of one run, and its degrees of freedom. `doubt` is the (K,) standard deviation of any other error.
        """
        by_seed = self.values @ weights.T
        if self.seeds > 1:
            seed_variance = by_seed.var(axis=0, ddof=1) / self.seeds
            freedom = self.seeds - 1
        else:
            run_variance, freedom = lone
            seed_variance = run_variance * np.square(weights).sum(axis=1)
        image_variance = (weights @ self.replicates).var(axis=1, ddof=1) if self.replicates.shape[1] > 1 else 0
        variance = seed_variance + image_variance + np.square(doubt)
        seed_share = np.divide(seed_variance, variance, out=np.zeros_like(variance), where=variance > 0)
        total_freedom = freedom / np.maximum(seed_share, LEAST_SHARE) ** 2
        half_width = np.maximum(
            stdtrit(total_freedom, QUANTILE) * np.sqrt(variance),
            stdtrit(freedom, QUANTILE) * np.sqrt(seed_variance),
        )
        return by_seed.mean(axis=0) + ESTIMATE_LOW_HIGH * half_width
