"""Doing no harm, with evidence whose error is known."""

import numpy as np
import pytest

from noisekit.refine.boxes import weighing

COUNT, ERROR = 3000, 0.04


def weighed(errors):
    """The edges' errors afterwards, and the estimate of ε. `errors` are outward, in true sides."""
    sides = np.tile(1 + errors[:, :2] + errors[:, 2:], 2)
    offsets = errors * [1, 1, -1, -1] / sides
    seen = offsets + np.random.default_rng(1).normal(0, ERROR, offsets.shape)
    logits, inside = -0.5 * np.square((weighing.GRID - seen[..., None]) / ERROR), np.zeros(offsets.shape, bool)
    calibration = weighing.Calibration(1, 0.01)
    shares = weighing.fit_shares(logits, inside, calibration)
    left = (weighing.weigh(logits, inside, calibration, shares) - offsets) * sides
    return np.abs(left), weighing.mean_strength(shares)


def relative(level):
    return np.random.default_rng(0).uniform(-level / 2, level / 2, (COUNT, 4))


@pytest.mark.parametrize("level", [0.1, 0.3, 0.5])
def test_the_result_beats_both_the_labels_and_the_network_and_the_level_is_found(level):
    errors, estimate = weighed(relative(level))
    assert errors.mean() < min(level / 4, 0.8 * ERROR) * 1.02
    assert estimate == pytest.approx(level, abs=0.03)


def test_exact_labels_stay_even_among_bad_ones():
    assert weighed(relative(0))[0].max() == 0
    mixed = relative(0.5) * (np.arange(COUNT) % 5 == 0)[:, None]
    errors, _ = weighed(mixed)
    assert (errors[mixed == 0] == 0).mean() > 0.98 and errors[mixed != 0].mean() < 1.2 * ERROR


def test_calibration_finds_an_overconfident_network_out():
    random = np.random.default_rng(0)
    offsets = random.uniform(-0.2, 0.2, (COUNT, 4))
    seen = offsets + random.normal(0, 2 * ERROR, offsets.shape)
    logits = -0.5 * np.square((weighing.GRID - seen[..., None]) / ERROR)
    assert weighing.calibrate(logits, offsets).temperature == pytest.approx(4, rel=0.1)
