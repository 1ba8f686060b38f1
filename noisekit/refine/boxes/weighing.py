"""Doing no harm: setting a network's evidence against how noisy the labels are.

An *offset* leads from an edge of a given box to the true edge, in units of the given box's side. Edges come in
the order left, top, right, bottom. *Evidence* is (N, 4, len(GRID)): the likelihood of each offset, up to a factor.

A file's boxes are taken to be a mixture of kinds: exact ones, and ones with `relative` noise of several strengths,
which may also be all loose or all tight. The kinds' shares are fitted to the whole file. Each edge then goes to
its posterior median, which is where it already is if its box is probably exact.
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


class Kind(NamedTuple):
    """Each edge lies outside the true one by U(`low`, `high`) times the true side."""

    low: float
    high: float

    @property
    def strength(self) -> float:
        """The ε of `relative` noise with the same mean error."""
        return 2 * max(-self.low, self.high)


KINDS = (
    *(Kind(-half, half) for half in (0, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.175, 0.2, 0.225, 0.25, 0.3)),
    *(kind for far in (0.05, 0.1, 0.2, 0.3) for kind in (Kind(0, far), Kind(-far, 0))),
)


class Calibration(NamedTuple):
    """How far to trust a network, from boxes that it did not learn from."""

    temperature: float = 1.0
    lapses: float = 0.0  # the share of edges on which its evidence means nothing
    favour: float = 1.0  # weighs the exact kind up, by as much as the network takes exact boxes for noisy ones

    def evidence(self, logits: NDArray[np.floating]) -> Evidence:
        scaled = logits.astype(np.float32) / np.float32(self.temperature)
        likelihood = np.exp(scaled - scaled.max(axis=-1, keepdims=True))
        likelihood /= likelihood.mean(axis=-1, keepdims=True)
        return np.float32(1 - self.lapses) * likelihood + np.float32(self.lapses)


@cache
def prior(kind: Kind) -> Evidence:
    """(G, G) the chance of each pair of offsets of two opposite edges, which share the side that is their unit."""
    errors = np.linspace(kind.low, kind.high, 1201)[1::2]
    first, second = np.meshgrid(errors, errors)
    side, bins = 1 + first + second, np.append(GRID - STEP / 2, GRID[-1] + STEP / 2)
    counts = np.histogram2d((first / side).ravel(), (-second / side).ravel(), [bins, bins])[0]
    return (counts / counts.sum()).astype(np.float32)


def calibrate(logits: NDArray[np.floating], offsets: Floats) -> Calibration:
    """The calibration under which (N, 4) true `offsets` are likeliest."""
    cells = np.abs(offsets[..., None] - GRID).argmin(axis=-1)[..., None]

    def of(free: Floats) -> Calibration:
        return Calibration(float(np.exp(free[0])), float(np.exp(free[1])))

    def surprise(free: Floats) -> float:
        return -float(np.log(np.take_along_axis(of(free).evidence(logits), cells, axis=-1)).mean(dtype=np.float64))

    bounds = np.log([(0.1, 20), (0.01, 1)])
    return of(minimize(surprise, np.log([1.2, 0.05]), method="Nelder-Mead", bounds=bounds).x)


def _joint(evidence: Evidence, kind: Kind) -> Evidence:
    """(N, 4, G) each edge's chance of each offset together with the evidence on its axis, if its box is of `kind`."""
    low, high = (part.reshape(-1, len(GRID)) for part in (evidence[:, :2], evidence[:, 2:]))
    parts = low * (high @ prior(kind).T), high * (low @ prior(kind))
    return np.concatenate([part.reshape(-1, 2, len(GRID)) for part in parts], axis=1)


def with_favour(calibration: Calibration, logits: NDArray[np.floating], at_border: Bools) -> Calibration:
    """From boxes that are exact. A weak network may lean one way on all, which in a large file looks like noise."""
    likelihoods = np.log(_likelihoods(calibration.evidence(logits), at_border, 1))
    gains = likelihoods - likelihoods[:, :1]
    return calibration._replace(
        favour=float(np.exp(gains.mean(axis=0) + gains.std(axis=0) * 2 / len(gains) ** 0.5).max())
    )


def _likelihoods(evidence: Evidence, at_border: Bools, favour: float) -> Floats:
    """(N, K) of each box under each kind. Clipping makes an edge on the border exact in any kind, so it has no say."""
    evidence = np.where(at_border[..., None], np.float32(1), evidence)
    by_axis = [_joint(evidence, kind)[:, :2].sum(axis=-1, dtype=np.float64) for kind in KINDS]
    return np.prod(by_axis, axis=-1).T * [favour, *[1] * (len(KINDS) - 1)]


def fit_shares(logits: NDArray[np.floating], at_border: Bools, calibration: Calibration) -> Floats:
    """(K,) how much of a file is of each kind, by expectation maximisation. `at_border` is (N, 4)."""
    some = slice(None, None, len(logits) // FITTED_BOXES + 1)
    likelihoods = _likelihoods(calibration.evidence(logits[some]), at_border[some], calibration.favour)
    shares = np.full(len(KINDS), 1 / len(KINDS))
    for _ in range(500):
        counts = shares * (likelihoods.T @ (1 / (likelihoods @ shares)))
        counts[0] += EXACT_PRIOR
        shares = counts / counts.sum()
    return shares


def weigh(logits: NDArray[np.floating], at_border: Bools, calibration: Calibration, shares: Floats) -> Floats:
    """(N, 4) the offsets to apply."""
    offsets = np.zeros(logits.shape[:2])
    for start in range(0, len(logits), CHUNK):
        some = slice(start, start + CHUNK)
        evidence = calibration.evidence(logits[some])
        posterior = np.zeros(evidence.shape)
        for kind, chance in zip(
            KINDS, (shares * _likelihoods(evidence, at_border[some], calibration.favour)).T, strict=True
        ):
            joint = _joint(evidence, kind)
            posterior += chance[:, None, None] * (joint / joint.sum(axis=-1, keepdims=True))
        offsets[some] = _medians(posterior / posterior.sum(axis=-1, keepdims=True))
    return offsets


def _medians(posterior: Floats) -> Floats:
    below = posterior.cumsum(axis=-1)
    cell = (below < 0.5).sum(axis=-1, keepdims=True)
    past = (np.take_along_axis(below, cell, -1) - 0.5) / np.take_along_axis(posterior, cell, -1)
    return np.where(GRID[cell] == 0, 0, GRID[cell] + STEP * (0.5 - past))[..., 0]
