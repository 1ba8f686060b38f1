import numpy as np
import pytest
from scipy import stats

from noisekit.analysis.curve import Point, RunScores
from noisekit.analysis.finding import caveats, finding
from noisekit.analysis.regression import all_fits, pooled, strictest
from noisekit.evaluate.bootstrap import METRICS
from noisekit.noise import NOISES

LEVELS, VALUES = [0, 2, 4, 6, 10], [0.81, 0.78, 0.75, 0.66, 0.55]


def results(levels=LEVELS, values=VALUES, seed=0):
    def scores(value):
        return dict.fromkeys(METRICS, value) | {"APl": None, "per_class": {"dog": value, "unseen": None}}

    return [
        RunScores(level, seed, {"box": scores(value), "mask": None})
        for level, value in zip(levels, values, strict=True)
    ]


def test_the_pooled_fit_is_ordinary_least_squares():
    fit = pooled([Point(level, 0, value) for level, value in zip(LEVELS, VALUES, strict=True)]).fit("box", "AP")
    oracle, t = stats.linregress(LEVELS, VALUES), stats.t.ppf(0.975, 3)
    for name, value, error in (
        ("slope", oracle.slope, oracle.stderr),
        ("constant", oracle.intercept, oracle.intercept_stderr),
    ):
        assert [getattr(fit, name + end) for end in ("_low", "", "_high")] == pytest.approx(
            [value - t * error, value, value + t * error]
        )
    assert fit.adjusted_r2 == pytest.approx(1 - (1 - oracle.rvalue**2) * 4 / 3)


def test_with_several_seeds_the_interval_is_across_their_slopes():
    slopes = [-0.02, -0.03, -0.025]
    points = [Point(level, seed, 0.8 + slope * level) for seed, slope in enumerate(slopes) for level in LEVELS]
    unfinished = [Point(0, 9, 0.8), Point(2, 9, 0.1)]
    fit = strictest(points + unfinished).fit("box", "AP")
    half = 4.302653 * 0.005 / np.sqrt(3)
    assert (fit.method, fit.seeds) == ("per-seed", 3)
    assert [fit.slope_low, fit.slope, fit.slope_high] == pytest.approx([-0.025 - half, -0.025, -0.025 + half])


def test_two_points_give_a_line_without_an_interval_and_one_gives_none():
    fit = all_fits(results([0, 4], [0.8, 0.6]), "uniform", [])[0]
    assert (fit.slope, fit.slope_low, fit.adjusted_r2) == (pytest.approx(-0.05), None, None)
    assert all_fits(results([0], [0.8]) + results([0], [0.7], seed=1), "uniform", []) == []


def test_every_defined_score_is_fitted_and_small_objects_in_two_pieces():
    whole = results(range(11), np.linspace(0.5, 0.2, 11))
    fits = all_fits(whole, "uniform", ["dog", "unseen"])
    assert [(fit.metric, fit.class_name, fit.from_level, fit.to_level) for fit in fits] == [
        *((metric, None, 0, 10) for metric in ("AP", "AP50", "AP75", "APs")),
        ("APs 0-5", None, 0, 5),
        ("APs 6-10", None, 6, 10),
        ("APm", None, 0, 10),
        ("AP", "dog", 0, 10),
    ]
    assert not any("-" in fit.metric for fit in all_fits(whole, "radial", []))


def test_the_finding_states_the_cost_and_its_interval():
    assert finding(results(), NOISES["uniform"](0), "this recipe") == (
        "With this recipe, each pixel of uniform noise costs 0.027 box AP (95% interval 0.018 to 0.036)."
    )
    assert caveats(results(), NOISES["uniform"](0)) == [
        "One seed was run, so variation between seeds was not measured."
    ]


def test_the_finding_claims_no_cost_that_the_interval_does_not_show():
    flat = results(values=[0.50, 0.53, 0.47, 0.52, 0.49])
    assert "cannot tell it from no effect" in finding(flat, NOISES["uniform"](0), "it")
    assert "costs" not in finding(flat, NOISES["uniform"](0), "it")
    assert "learnt too little (clean box AP 0.010)" in finding(
        results(values=[0.01, 0, 0, 0, 0]), NOISES["uniform"](0), "it"
    )
    assert "Train longer" in caveats(results(values=[0.01, 0, 0, 0, 0]), NOISES["uniform"](0))[1]
