"""Intervals, the saturating curve and the tolerance, on scores whose truth is known."""

import numpy as np
import pytest

from noisekit.analysis.advice import next_steps
from noisekit.analysis.curve import Point, RunScores
from noisekit.analysis.finding import finding, refinement_sentence, tolerance_sentence
from noisekit.analysis.forecast import anchored
from noisekit.analysis.refinement import ArmScores, Quality, Refinement, refinement_rows
from noisekit.analysis.regression import strictest
from noisekit.analysis.saturation import saturation
from noisekit.analysis.tolerance import carries_sheet, tolerances
from noisekit.evaluate.voc import THRESHOLDS
from noisekit.noise import NOISES

LEVELS = np.array([0.0, 2, 4, 6, 10])
SLOPE = -0.02
UNIFORM = NOISES["uniform"](0)


def simulated(random, seeds, images=60, replicates=200):
    """Each seed has an offset and a slope of its own, shared by its levels, and so has each test image."""
    by_image = random.normal(0, 0.1, (images, 1)) + random.normal(0, 0.006, (images, 1)) * LEVELS
    resampled = by_image[random.integers(images, size=(replicates, images))].mean(axis=1).T
    points = []
    for seed in range(seeds):
        own = 0.7 + random.normal(0, 0.02) + random.normal(SLOPE, 0.001) * LEVELS + random.normal(0, 0.005, len(LEVELS))
        points += map(
            Point, LEVELS, [seed] * len(LEVELS), own + by_image.mean(axis=0), own[:, None] + resampled, strict=True
        )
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
    found = tolerances(UNIFORM, results_along(-0.016, np.arange(101) / 10))
    assert [(each.metric, each.class_name) for each in found] == [("AP", None), ("APm", None), ("AP", "dog")]
    half = 4.303 * 0.001 / 3**0.5  # Student's, for three slopes
    expected = [0.04 / 0.016, 0.04 / (0.016 + half), 0.04 / (0.016 - half)]
    assert [found[0].level, found[0].low, found[0].high] == pytest.approx(expected, rel=1e-3)
    assert (
        "keep 95% of the clean AP is 2.5 px for boxes (95% interval 2.2 to 3)" in tolerance_sentence(found, UNIFORM)[0]
    )
    assert tolerances(UNIFORM, results_along(-0.016), keep=0.9)[0].level == pytest.approx(5)


def test_past_the_levels_tried_it_says_at_least():
    found = tolerances(UNIFORM, results_along(-0.001))
    assert (found[0].level, found[0].at_least, found[0].high) == (10, True, None)
    assert "is at least 10 px for boxes" in tolerance_sentence(found, UNIFORM)[0]


def test_no_tolerance_lies_inside_the_jump_of_radial_noise():
    assert tolerances(NOISES["radial"](0), results_along(-0.06))[0].level == 0


def overall(shape, levels, seeds=(-1, 0, 1), noise=UNIFORM):
    results = [result(level, shape(level) * (1 + 0.001 * seed), seed) for level in levels for seed in seeds]
    return tolerances(noise, results)[0]


def steep(level):
    return 0.8 * np.exp(-level / 1.5)


def test_far_levels_leave_room_for_a_curve_that_falls_at_once_or_late():
    truth = -1.5 * np.log(0.95)
    for levels in ([0, 10], [0, 5, 10]):
        coarse = overall(steep, levels)
        assert coarse.low < truth < coarse.level
        assert (coarse.safe_level, coarse.limited_by) == (None, "levels")
    assert overall(steep, [0, 0.05, 0.1, 0.2, 1]).safe_level == pytest.approx(truth, rel=0.1)
    late = overall(lambda level: 0.8 - 0.0032 * level**2, [0, 5, 10])
    assert late.level < 12.5**0.5 < late.high


@pytest.mark.parametrize("levels", [[0, 4], range(11)])
def test_one_seed_gives_a_tolerance_but_no_interval_and_no_sheet(levels):
    lone = overall(lambda level: 0.8 - 0.016 * level, levels, seeds=[0])
    assert (lone.level, lone.low, lone.high) == (pytest.approx(2.5), None, None)
    assert not carries_sheet([lone], UNIFORM)
    assert tolerance_sentence([lone], UNIFORM)[0].endswith("is, for this one seed, 2.5 px for boxes (no interval).")


def test_the_next_step_is_what_would_firm_up_the_tolerance():
    def advice(shape, levels, seeds):
        return next_steps([overall(shape, levels, seeds)], UNIFORM, seeds=seeds, trained_levels=levels)

    def straight(level):
        return 0.8 - 0.016 * level

    why, step = advice(straight, [0, 2, 4, 6, 10], [1])
    assert "no acceptance sheet: one seed" in why and "`--set seeds=0,1,2`" in step
    assert "`--set levels=0,0.1,0.3,0.5,5,10`" in advice(steep, [0, 5, 10], [0, 1, 2])[1]
    assert advice(straight, [0, 2, 4, 6, 10], [0, 1, 2]) == []


def forecast_tolerance(everything, anchors, noise=UNIFORM):
    forecasts = []
    for seed in {each.seed for each in everything}:
        by_level = {each.level: each for each in everything if each.seed == seed}
        forecasts += anchored(noise, by_level, {level: by_level[level] for level in anchors})
    return tolerances(noise, [each for each in everything if each.level in anchors], forecasts)[0]


def test_a_forecast_widens_the_interval():
    everything = results_along(-0.016)
    trained = tolerances(UNIFORM, everything)[0]
    foreseen = forecast_tolerance(everything, (0, 10))
    assert foreseen.forecast and foreseen.level == pytest.approx(trained.level)
    assert foreseen.low < trained.low - 0.3 and foreseen.high > trained.high + 0.3


@pytest.mark.parametrize("clean", [0.08, 0.8])
def test_one_models_forecast_is_good_to_a_fixed_factor_however_weak_the_model(clean):
    foreseen = forecast_tolerance([result(level, clean * (1 - 0.02 * level)) for level in np.arange(101) / 10], [0])
    assert [foreseen.low, foreseen.level, foreseen.high] == pytest.approx([1, 2.5, 6.25], rel=0.02)


def test_an_assumed_shape_between_anchors_narrows_nothing():
    everything = results_along(-0.3, [0, 0.1, 0.2, 0.5])
    foreseen = forecast_tolerance(everything, (0, 0.5), NOISES["relative"](0))
    assert foreseen.forecast and foreseen.low == 0


def test_a_zero_tolerance_reads_as_0():
    radial = NOISES["radial"](0)
    assert (
        "is 0 px for boxes (95% interval 0 to 1)"
        in tolerance_sentence(tolerances(radial, results_along(-0.2, [0, 1, 2, 3])), radial)[0]
    )


def test_a_score_without_enough_test_images_has_no_interval():
    unknown = {"box": np.full((7, 50), np.nan, np.float32)}
    results = [each._replace(replicates=unknown) for each in results_along(-0.016)]
    assert [(each.low, each.limited_by) for each in tolerances(UNIFORM, results)] == [(None, "images")] * 3
    assert "too few test images" in finding(results, UNIFORM, "it")


@pytest.mark.parametrize(
    ("seeds", "ends", "won_back"), [([0], [None, None], None), ([-1, 0, 1], [0.1252, 0.1748], 0.75)]
)
def test_the_refinement_gain_has_an_interval_only_from_several_seeds(seeds, ends, won_back):
    def arm(level, ap, seed):
        return ArmScores(result(level, ap, seed), dict.fromkeys(THRESHOLDS, ap), Quality(1, 1, 0.6, 0.9, 0.5))

    noisy = [arm(level, ap, seed) for seed in seeds for level, ap in ((0, 0.8), (0.5, 0.6))]
    (row,) = refinement_rows(noisy, [arm(0.5, 0.75 + 0.01 * seed, seed) for seed in seeds])
    assert [row.gain_low, row.gain_high, row.won_back] == pytest.approx([*ends, won_back], abs=1e-4)
    assert ("95%" in refinement_sentence(Refinement(1, 1, [row], None))[0]) == (len(seeds) > 1)


def test_a_finding_is_in_the_noises_own_unit():
    words = finding(results_along(-0.3, [0, 0.2, 0.4]), NOISES["relative"](0), "it")
    assert words.startswith("With it, each 0.1 of relative noise costs 0.030 box AP")
