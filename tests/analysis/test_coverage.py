"""A corner of the `intervals` benchmark: each kind of 95% interval, on each family of curves."""

import numpy as np
import pytest

from benchmarks.intervals import FLOOR, fit_coverage, forecast_coverage, tolerance_coverage, tolerance_widths
from benchmarks.simulated_sweeps import LEVELS, LUCKS, SHAPES, Setting

CHOSEN = [("straight", "3% a pixel"), ("bent", "parabola"), ("steep", "to nothing"), ("flat", "4% in all")]


@pytest.mark.parametrize(("family", "name"), CHOSEN)
@pytest.mark.parametrize(
    ("levels", "seeds", "spread", "luck"),
    [(2, 2, 0.15, "each run's own"), (3, 3, 0.001, "long-tailed"), (5, 5, 0.05, "mostly shared")],
)
def test_intervals_hold_the_truth(family, name, levels, seeds, spread, luck):
    setting = Setting(SHAPES[family][name], LEVELS[levels], seeds, spread, LUCKS[luck])
    for coverage in (fit_coverage, tolerance_coverage, forecast_coverage):
        shares = coverage(setting, np.random.default_rng(0), 1000)
        assert all(share >= FLOOR for share in shares.values()), shares


@pytest.mark.parametrize(("family", "name"), CHOSEN)
def test_that_is_not_bought_with_width(family, name):
    setting = Setting(SHAPES[family][name], LEVELS[5], 3, 0.02, LUCKS["small test set"])
    now, released = tolerance_widths(setting, np.random.default_rng(0), 300)
    assert now <= 1.2 * released
