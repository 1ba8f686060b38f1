"""Intervals, the saturating curve and the tolerance, on scores whose truth is known."""

import numpy as np
import pytest

from noisekit.analysis.curve import Point, RunScores
from noisekit.analysis.finding import finding, tolerance_sentence
from noisekit.analysis.forecast import anchored
from noisekit.analysis.regression import strictest
from noisekit.analysis.saturation import saturation
from noisekit.analysis.tolerance import tolerances
from noisekit.noise import NOISES

LEVELS = np.array([0.0, 2, 4, 6, 10])
SLOPE = -0.02


def simulated(random, seeds, images=60, replicates=200):
    """Each seed has an offset and a slope of its own, shared by its levels, and so has each test image."""
    by_image = random.normal(0, 0.1, (images, 1)) + random.normal(0, 0.006, (images, 1)) * LEVELS
    resampled = by_image[random.integers(images, size=(replicates, images))].mean(axis=1).T
    points = []
    for seed in range(seeds):
        own = 0.7 + random.normal(0, 0.02) + random.normal(SLOPE, 0.001) * LEVELS + random.normal(0, 0.005, len(LEVELS))
        points += map(Point, LEVELS, [seed] * len(LEVELS), own + by_image.mean(axis=0), own[:, None] + resampled)
    return points


@pytest.mark.parametrize("seeds", [3, 5])
def test_95_percent_intervals_cover_the_slope_about_that_often(seeds):
    random, covered = np.random.default_rng(seeds), 0
    for _ in range(1000):
        fit = strictest(simulated(random, seeds)).fit("box", "AP")
        covered += fit.slope_low <= SLOPE <= fit.slope_high
    assert 920 <= covered <= 980


def points_along(curve, scatter=0.003):
    random = np.random.default_rng(0)
    return [Point(n, seed, curve(n) + 0.02 * seed + random.normal(0, scatter)) for n in LEVELS for seed in (-1, 0, 1)]


def test_a_saturating_curve_is_fitted_only_where_a_line_does_badly():
    fit = saturation(points_along(lambda level: 0.1 + 0.5 * np.exp(-level / 3)), "box", "APs")
    assert [fit.constant, fit.floor, fit.scale] == pytest.approx([0.6, 0.1, 3], rel=0.1)
    assert saturation(points_along(lambda level: 0.6 - 0.02 * level), "box", "AP") is None


def result(level, ap, seed=0):
    scores = dict.fromkeys(("AP", "APm"), ap) | {"per_class": {"dog": ap}}
    return RunScores(level, seed, {"box": scores, "mask": None})


def results_along(slope, levels=LEVELS):
    return [result(level, 0.8 + (slope + 0.001 * seed) * level, seed) for level in levels for seed in (-1, 0, 1)]


def test_the_tolerance_is_where_the_curve_crosses_the_share_to_keep():
    found = tolerances(NOISES["uniform"](0), results_along(-0.016, np.arange(101) / 10))
    assert [(each.metric, each.class_name) for each in found] == [("AP", None), ("APm", None), ("AP", "dog")]
    half = 4.303 * 0.001 / 3**0.5  # Student's, for three slopes
    expected = [0.04 / 0.016, 0.04 / (0.016 + half), 0.04 / (0.016 - half)]
    assert [found[0].level, found[0].low, found[0].high] == pytest.approx(expected, rel=1e-3)
    assert (
        "keep 95% of the clean AP is 2.5 px for boxes (95% interval 2.2 to 3)"
        in tolerance_sentence(found, NOISES["uniform"](0))[0]
    )
    assert tolerances(NOISES["uniform"](0), results_along(-0.016), keep=0.9)[0].level == pytest.approx(5)


def test_past_the_levels_tried_it_says_at_least():
    found = tolerances(NOISES["uniform"](0), results_along(-0.001))
    assert (found[0].level, found[0].at_least, found[0].high) == (10, True, None)
    assert "is at least 10 px for boxes" in tolerance_sentence(found, NOISES["uniform"](0))[0]


def test_no_tolerance_lies_inside_the_jump_of_radial_noise():
    assert tolerances(NOISES["radial"](0), results_along(-0.06))[0].level == 0


def test_two_far_levels_leave_room_for_a_curve_that_bends_and_for_one_seeds_luck():
    def found(levels, seeds=(0, 1, 2)):
        results = [result(level, 0.3 + 0.5 * np.exp(-level / 8), seed) for level in levels for seed in seeds]
        return tolerances(NOISES["uniform"](0), results)[0]

    truth = -8 * np.log(1 - 0.04 / 0.5)
    assert found([0, 10]).low < truth < found([0, 10]).level
    close, alone = found([0, 0.3, 0.6, 0.7, 1]), found([0, 0.3, 0.6, 0.7, 1], seeds=[0])
    assert close.low == pytest.approx(truth, abs=0.03) and 0 < alone.low < truth - 0.2


def test_a_forecast_widens_the_interval():
    everything = results_along(-0.016)
    forecasts = []
    for seed in (-1, 0, 1):
        own = {each.level: each for each in everything if each.seed == seed}
        forecasts += anchored(NOISES["uniform"](0), own, {level: own[level] for level in (0, 10)})
    trained = tolerances(NOISES["uniform"](0), everything)[0]
    foreseen = tolerances(NOISES["uniform"](0), results_along(-0.016, [0, 10]), forecasts)[0]
    assert foreseen.forecast and foreseen.level == pytest.approx(trained.level)
    assert foreseen.low < trained.low - 0.3 and foreseen.high > trained.high + 0.3


def test_a_finding_is_in_the_noises_own_unit():
    words = finding(results_along(-0.3, [0, 0.2, 0.4]), NOISES["relative"](0), "it")
    assert words.startswith("With it, each 0.1 of relative noise costs 0.030 box AP")
