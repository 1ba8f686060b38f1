"""Doing no harm: setting a network's evidence against how noisy the labels are.

An *offset* leads from an edge of a given box to the true edge, in units of the given box's side. Edges come in
the order left, top, right, bottom. *Evidence* is (N, 4, len(GRID)): the likelihood of each offset, up to a factor.

A file's boxes are taken to be a mixture of *components*: exact boxes, and ones with `relative` noise of several
strengths, which may also be all loose or all tight. The components' shares are fitted to the whole file. Each edge
then goes to its posterior median, which is where it already is if its box is probably exact.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from noisekit.data.polygons import Bools, Floats

Evidence = NDArray[np.float32]

STEP = 0.01
GRID = np.arange(-50, 51) * STEP
CHUNK = 2048  # boxes at once
FITTED_BOXES = 20_000  # at most, for the shares
EXACT_PRIOR = 2  # boxes' worth of belief that labels are exact, which decides only in a very small file
EM_ITERATIONS = 500
PRIOR_POINTS = 600  # of an edge's error, over which a prior is summed
TEMPERATURE_RANGE = (0.1, 20)
LAPSES_RANGE = (0.01, 1)


class EdgeNoise(NamedTuple):
    """Each edge lies outside the true one by U(`low`, `high`) times the true side."""

    low: float
    high: float

    @property
    def strength(self) -> float:
        """The ε of `relative` noise with the same mean error."""
        return 2 * max(-self.low, self.high)


def _components() -> tuple[EdgeNoise, ...]:
    unbiased = (0, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.175, 0.2, 0.225, 0.25, 0.3)
    components = [EdgeNoise(-reach, reach) for reach in unbiased]
    for reach in (0.05, 0.1, 0.2, 0.3):
        components.append(EdgeNoise(0, reach))  # all loose
        components.append(EdgeNoise(-reach, 0))  # all tight
    return tuple(components)


COMPONENTS = _components()
EXACT = 0  # the component without noise


class Calibration(NamedTuple):
    """How far to trust a network, from boxes that it did not learn from."""

    temperature: float = 1.0
    lapses: float = 0.0  # the share of edges on which its evidence means nothing
    favour: float = 1.0  # weighs the exact component up, by as much as the network takes exact boxes for noisy ones

    def evidence(self, logits: NDArray[np.floating]) -> Evidence:
        scaled = logits.astype(np.float32) / np.float32(self.temperature)
        likelihood = np.exp(scaled - scaled.max(axis=-1, keepdims=True))
        likelihood /= likelihood.mean(axis=-1, keepdims=True)
        return np.float32(1 - self.lapses) * likelihood + np.float32(self.lapses)


@cache
def prior(noise: EdgeNoise) -> Evidence:
    """(G, G) the chance of each pair of offsets of two opposite edges, which share the side that is their unit."""
    errors = np.linspace(noise.low, noise.high, 2 * PRIOR_POINTS + 1)[1::2]  # the middles of equal intervals
    low_error, high_error = np.meshgrid(errors, errors)
    side = 1 + low_error + high_error
    low_offset = low_error / side
    high_offset = -high_error / side
    bins = np.append(GRID - STEP / 2, GRID[-1] + STEP / 2)
    counts, _, _ = np.histogram2d(low_offset.ravel(), high_offset.ravel(), [bins, bins])
    return (counts / counts.sum()).astype(np.float32)


def calibrate(logits: NDArray[np.floating], offsets: Floats) -> Calibration:
    """The calibration under which (N, 4) true `offsets` are likeliest."""
    true_cells = np.abs(offsets[..., None] - GRID).argmin(axis=-1)[..., None]

    def from_logs(logs: Floats) -> Calibration:
        log_temperature, log_lapses = logs
        return Calibration(float(np.exp(log_temperature)), float(np.exp(log_lapses)))

    def negative_log_likelihood(logs: Floats) -> float:
        evidence = from_logs(logs).evidence(logits)
        at_truth = np.take_along_axis(evidence, true_cells, axis=-1)
        return -float(np.log(at_truth).mean(dtype=np.float64))

    first_guess = np.log([1.2, 0.05])
    bounds = np.log([TEMPERATURE_RANGE, LAPSES_RANGE])
    fit = minimize(negative_log_likelihood, first_guess, method="Nelder-Mead", bounds=bounds)
    return from_logs(fit.x)


def _joint(evidence: Evidence, noise: EdgeNoise) -> Evidence:
    """(N, 4, G) each edge's chance of each offset together with the evidence on its axis, if its box has `noise`."""
    low = evidence[:, :2].reshape(-1, len(GRID))  # left and top
    high = evidence[:, 2:].reshape(-1, len(GRID))  # right and bottom
    low_joint = low * (high @ prior(noise).T)
    high_joint = high * (low @ prior(noise))
    by_box = (-1, 2, len(GRID))
    return np.concatenate([low_joint.reshape(by_box), high_joint.reshape(by_box)], axis=1)


def with_favour(calibration: Calibration, logits: NDArray[np.floating], at_border: Bools) -> Calibration:
    """From boxes that are exact. A weak network may lean one way on all, which in a large file looks like noise."""
    log_likelihoods = np.log(_likelihoods(calibration.evidence(logits), at_border, favour=1))
    gains = log_likelihoods - log_likelihoods[:, EXACT, None]  # (N, K)
    two_standard_errors = gains.std(axis=0) * 2 / len(gains) ** 0.5
    favour = np.exp(gains.mean(axis=0) + two_standard_errors).max()
    return calibration._replace(favour=float(favour))


def _likelihoods(evidence: Evidence, at_border: Bools, favour: float) -> Floats:
    """(N, K) of each box under each component.

    Clipping makes an edge on the border exact under any noise, so it has no say.
    """
    evidence = np.where(at_border[..., None], np.float32(1), evidence)
    by_axis = [_joint(evidence, noise)[:, :2].sum(axis=-1, dtype=np.float64) for noise in COMPONENTS]  # (K, N, 2)
    weights = np.ones(len(COMPONENTS))
    weights[EXACT] = favour
    return np.prod(by_axis, axis=-1).T * weights


def fit_shares(logits: NDArray[np.floating], at_border: Bools, calibration: Calibration) -> Floats:
    """(K,) how much of a file each component is, by expectation maximisation. `at_border` is (N, 4)."""
    stride = len(logits) // FITTED_BOXES + 1
    likelihoods = _likelihoods(calibration.evidence(logits[::stride]), at_border[::stride], calibration.favour)
    shares = np.full(len(COMPONENTS), 1 / len(COMPONENTS))
    for _ in range(EM_ITERATIONS):
        marginals = likelihoods @ shares
        counts = shares * (likelihoods.T @ (1 / marginals))
        counts[EXACT] += EXACT_PRIOR
        shares = counts / counts.sum()
    return shares


def mean_strength(shares: Floats) -> float:
    """How noisy a file with these shares is, as the ε of `relative` noise."""
    return float(shares @ [noise.strength for noise in COMPONENTS])


def weigh(logits: NDArray[np.floating], at_border: Bools, calibration: Calibration, shares: Floats) -> Floats:
    """(N, 4) the offsets to apply."""
    offsets = np.zeros(logits.shape[:2])
    for start in range(0, len(logits), CHUNK):
        chunk = slice(start, start + CHUNK)
        evidence = calibration.evidence(logits[chunk])
        chances = shares * _likelihoods(evidence, at_border[chunk], calibration.favour)  # (N, K), up to a factor
        posterior = np.zeros(evidence.shape)
        for noise, chance in zip(COMPONENTS, chances.T, strict=True):
            joint = _joint(evidence, noise)
            posterior += chance[:, None, None] * (joint / joint.sum(axis=-1, keepdims=True))
        offsets[chunk] = _medians(posterior / posterior.sum(axis=-1, keepdims=True))
    return offsets


def _medians(posterior: Floats) -> Floats:
    """(N, 4), interpolated within a cell. A median in the cell of zero is exactly zero."""
    cumulative = posterior.cumsum(axis=-1)
    cell = (cumulative < 0.5).sum(axis=-1, keepdims=True)
    excess = np.take_along_axis(cumulative, cell, -1) - 0.5
    share_above = excess / np.take_along_axis(posterior, cell, -1)  # of the cell, above the median
    medians = GRID[cell] + STEP * (0.5 - share_above)
    return np.where(GRID[cell] == 0, 0, medians)[..., 0]
