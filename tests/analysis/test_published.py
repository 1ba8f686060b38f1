from collections import Counter
from statistics import fmean

import pytest

from noisekit.analysis.curve import RunScores
from noisekit.analysis.papers import agnew
from noisekit.data.formats import cityscapes
from noisekit.datasets.official import COCO_CLASSES
from noisekit.evaluate.bootstrap import METRICS


def along(constant, slope, levels=range(11), bend_after=99):
    """Runs that lie almost on a line, in every score."""

    def scores(level):
        value = constant + slope * min(level, bend_after) + 0.001 * (-1) ** level
        return dict.fromkeys(METRICS, value) | {"per_class": {"vase": value}}

    return [RunScores(level, 0, {"box": scores(level), "mask": scores(level)}) for level in levels]


def row(rows, table, name):
    return next(each for each in rows if each.table == table and name == (each.class_name or each.metric))


def test_the_tables_are_whole_and_agree_with_what_the_papers_text_quotes():
    fits = agnew.table("fits")
    assert Counter(each["table"] for each in fits) == dict(zip("23456789", [14, 14, 22, 16] * 2, strict=True))
    assert {each["class_name"] for each in fits} == {"", *COCO_CLASSES, *cityscapes.CLASSES}
    overall = [
        each for each in fits if each["dataset"] == "coco" and (each["metric"], each["class_name"]) == ("AP", "")
    ]
    assert [(each["slope"], each["adjusted_r2"]) for each in overall] == [
        ("-0.0195", "0.978"),
        ("-0.0241", "0.974"),
        ("-0.0221", "0.956"),
        ("-0.0135", "0.954"),
    ]
    table_5 = [each for each in fits if (each["table"], each["noise"]) == ("5", "uniform")]
    assert [fmean(float(each[key]) for each in table_5) for key in ("constant", "slope")] == pytest.approx(
        [0.278, -0.0158], rel=0.003
    )


def test_every_slope_outside_its_own_interval_is_flagged():
    rows = [each for dataset, noise in agnew.LOSSES for each in agnew.compare([], dataset, noise)]
    outside = [
        each for each in rows if not each.published.slope_low <= each.published.slope <= each.published.slope_high
    ]
    assert outside and all(each.fault for each in outside)
    assert sum(bool(each.fault) for each in rows) == 6 + 11
    assert {each.slope_overlaps for each in rows} == {None}


def test_overlap_is_judged_for_the_constant_and_the_slope_apart():
    overall = row(agnew.compare(along(0.5, -0.02), "coco", "uniform"), 2, "AP")
    assert (overall.constant_overlaps, overall.slope_overlaps) == (False, True)


def test_a_misprint_decides_no_verdict():
    steep = row(agnew.compare(along(0.5, -0.03), "coco", "uniform"), 2, "APs 6-10")
    assert (steep.published.slope_low, steep.slope_overlaps) == (-0.07, False)
    assert row(agnew.compare(along(0.5, -0.0165), "cityscapes", "uniform"), 3, "AP").slope_overlaps is None


def test_table_8_is_compared_on_levels_0_to_6():
    rows = agnew.compare(along(0.27, -0.03, bend_after=6), "coco", "uniform")
    assert [(row(rows, table, "vase").ours.to_level) for table in (4, 8)] == [10, 6]
    assert row(rows, 8, "vase").slope_overlaps


def test_the_loss_is_at_the_papers_highest_level_or_not_given():
    assert agnew.losses(along(0.5, -0.02), "coco", "uniform")["mask"] == agnew.Loss(10, pytest.approx(0.2), 0.208)
    assert agnew.losses(along(0.5, -0.02, range(4)), "coco", "radial")["box"].ours is None
