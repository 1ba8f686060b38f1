"""Confidence bounds on a mean of values from 0 to 1, when it is images that were drawn and not objects.

With one object an image and values of 0 or 1 they are Clopper and Pearson's exact bounds. Theirs can be read as: add
one more object, as bad as can be, and take a quantile of the beta distribution with that sample's mean and variance.
Here the variance is that between images, and what is added is a cluster of objects. So a sample that holds no fault
still allows for those that it may have missed, which a bootstrap cannot.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betaincinv

from noisekit.data.polygons import Floats, Ints


@dataclass(frozen=True)
class Moments:
    """All that a bound needs of a sample, whose weights sum to 1."""

    mean: float
    variance: float  # of the mean
    image_weight: float  # of the image that a typical object lies in
    added_weight: float  # of the cluster that is added

    def upper(self, risk: float) -> float:
        return self._quantile(added=1, level=1 - risk)

    def lower(self, risk: float) -> float:
        return self._quantile(added=0, level=risk)

    def _quantile(self, added: float, level: float) -> float:
        total = 1 + self.added_weight
        mean = (self.mean + added * self.added_weight) / total
        if not 1e-12 < mean < 1 - 1e-12:
            return float(round(mean))
        moved = (mean - self.mean) ** 2 * self.image_weight
        variance = (self.variance + moved + (self.added_weight * (added - mean)) ** 2) / total**2
        trials = mean * (1 - mean) / variance
        return float(betaincinv(trials * mean, trials * (1 - mean), level))

    def times(self, factor: float) -> Moments:
        """Those of a sample that is `factor` times as large, and otherwise alike."""
        return replace(
            self,
            variance=self.variance / factor,
            image_weight=self.image_weight / factor,
            added_weight=self.added_weight / factor,
        )


@dataclass(frozen=True, eq=False)
class Tally:
    """A weighted mean of values from 0 to 1, as sums for each of I images."""

    totals: Floats  # (I,) of weight × value
    weights: Floats  # (I,) which sum to 1
    object_weight: float  # of a typical object
    spoilt: float  # the share of the other objects in a fault's image that are at fault too

    @classmethod
    def of(cls, values: Floats, image: Ints, weights: Floats | None = None) -> Tally | None:
        """From (N,) columns. None without objects."""
        if not len(values):
            return None
        weights = np.ones(len(values)) if weights is None else weights
        weights = weights / weights.sum()
        weighted = weights * values
        totals = np.bincount(image, weighted).astype(float)
        image_weights = np.bincount(image, weights).astype(float)
        beside_faults = weighted @ (image_weights[image] - weights)
        at_fault_too = weighted @ (totals[image] - weighted)
        spoilt = at_fault_too / beside_faults if beside_faults > 1e-18 else 0
        return cls(totals, image_weights, object_weight=float(weights @ weights), spoilt=float(spoilt))

    @cached_property
    def mean(self) -> float:
        return float(self.totals.sum())

    @cached_property
    def residuals(self) -> Floats:
        return self.totals - self.mean * self.weights

    def cluster_weight(self, share: float) -> float:
        """Of one object, and that `share` of the others in its image."""
        return self.object_weight + share * (float(self.weights @ self.weights) - self.object_weight)

    def moments(self, unseen: float) -> Moments:
        """A fault that the sample missed is taken to spoil a share `unseen` of its image, or more if others did.

        A sample that has too few faults has mostly missed the large clusters, so the share that it shows is doubled.
        """
        share = float(np.clip(2 * self.spoilt, unseen, 1))
        seen = float(self.totals @ self.totals) / self.mean if self.mean > 0 else 0
        return Moments(
            mean=self.mean,
            variance=float(self.residuals @ self.residuals),
            image_weight=self.cluster_weight(1),
            added_weight=max(self.cluster_weight(share), seen),
        )


def bounds(tally: Tally, normal: Tally | None, unseen: float, risk: float) -> tuple[float, float]:
    """On the mean of `tally`, less that of `normal`. Each of the two ends is wrong with the chance `risk`.

    A difference takes its margins from those of its two terms, as in Newcombe's method for paired shares.
    """
    measured = tally.moments(unseen)
    if normal is None:
        return measured.lower(risk), measured.upper(risk)
    usual = normal.moments(unseen)
    correlation = _correlation(tally.residuals, normal.residuals)

    def margin(first: float, second: float) -> float:
        return float(np.sqrt(max(0, first**2 + second**2 - 2 * correlation * first * second)))

    excess = measured.mean - usual.mean
    below = margin(measured.mean - measured.lower(risk), usual.upper(risk) - usual.mean)
    above = margin(measured.upper(risk) - measured.mean, usual.mean - usual.lower(risk))
    return excess - below, excess + above


def _correlation(first: Floats, second: Floats) -> float:
    """Of two means, from their residuals by image. An image that only one of them has adds nothing."""
    shared = min(len(first), len(second))
    scale = np.linalg.norm(first) * np.linalg.norm(second)
    return float(first[:shared] @ second[:shared] / scale) if scale > 1e-18 else 0
