import numpy as np
import pytest
from scipy import stats

from noisekit.analysis.curve import Point, RunScores
from noisekit.analysis.finding import caveats, finding, headline_fits, rises_first
from noisekit.analysis.regression import all_fits, pooled, strictest
from noisekit.evaluate.bootstrap import METRICS
from noisekit.noise import NOISES

LEVELS, VALUES = [0, 2, 4, 6, 10], [0.81, 0.78, 0.75, 0.66, 0.55]
UNIFORM = NOISES["uniform"](0)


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
    fits = [fit for fit in all_fits(whole, "uniform", ["dog", "unseen"]) if fit.method == "pooled"]
    assert [(fit.metric, fit.class_name, fit.from_level, fit.to_level) for fit in fits] == [
        *((metric, None, 0, 10) for metric in ("AP", "AP50", "AP75", "APs")),
        ("APs 0-5", None, 0, 5),
        ("APs 6-10", None, 6, 10),
        ("APm", None, 0, 10),
        ("AP", "dog", 0, 10),
    ]
    assert not any("-" in fit.metric for fit in all_fits(whole, "radial", []))


def three_seeds(values):
    """Their losses differ by a tenth either way."""
    losses = values[0] - np.array(values)
    return [run for seed in (-1, 0, 1) for run in results(LEVELS, values[0] - (1 + seed / 10) * losses, seed)]


def test_the_finding_gives_a_cost_for_each_pixel_only_where_each_costs_that():
    assert finding(three_seeds([0.8, 0.76, 0.72, 0.68, 0.6]), UNIFORM, "this recipe") == (
        "With this recipe, each pixel of uniform noise costs 0.020 box AP (95% interval 0.015 to 0.025)."
    )
    assert finding(three_seeds([0.8, 0.795, 0.76, 0.71, 0.6]), UNIFORM, "this recipe") == (
        "With this recipe, uniform noise takes box AP from 0.800 to 0.795 at 2 px and 0.600 at 10 px "
        "(a loss of 0.200, 95% interval 0.150 to 0.250)."
    )


def test_one_seed_states_what_was_measured_and_no_more():
    assert finding(results([0, 4], [0.8, 0.6]), UNIFORM, "it") == (
        "With it, uniform noise takes box AP from 0.800 to 0.600 at 4 px (no interval without a second seed)."
    )
    assert "95%" not in finding(results(), UNIFORM, "it")
    assert headline_fits(results())["box"].slope_low is None
    assert caveats(results(), UNIFORM) == ["One seed was run, so variation between seeds was not measured."]


def test_a_curve_that_rises_first_is_remarked_on():
    (note,) = rises_first(results(values=[0.70, 0.74, 0.71, 0.66, 0.55]), UNIFORM)
    assert note.startswith("Box AP first rises, from 0.700 to 0.740 at 2 px")
    assert rises_first(results(), UNIFORM) == []


def test_the_finding_claims_no_cost_that_the_interval_does_not_show():
    flat = results(values=[0.50, 0.53, 0.47, 0.52, 0.49]) + results(values=[0.51, 0.48, 0.50, 0.49, 0.515], seed=1)
    assert "cannot tell it from no effect" in finding(flat, NOISES["uniform"](0), "it")
    assert "costs" not in finding(flat, NOISES["uniform"](0), "it")
    assert "learnt too little (clean box AP 0.010)" in finding(
        results(values=[0.01, 0, 0, 0, 0]), NOISES["uniform"](0), "it"
    )
    assert "Train longer" in caveats(results(values=[0.01, 0, 0, 0, 0]), NOISES["uniform"](0))[1]
