import csv
import io
import re
from dataclasses import replace
from xml.etree import ElementTree

import msgspec
import numpy as np
import PIL.Image
import pytest

from noisekit.analysis.curve import RunScores
from noisekit.analysis.regression import all_fits
from noisekit.evaluate.bootstrap import METRICS
from noisekit.noise import Draws, add_noise
from noisekit.noise.uniform import Uniform
from noisekit.report.crops import NOISED
from noisekit.report.curves import class_groups
from noisekit.report.examples import Example
from noisekit.report.page import report_files
from noisekit.report.sweep_results import Change, Standing, SweepResults, TrainingCurves
from noisekit.report.tables import csv_files
from tests.support.labels import SQUARE, labels_of

NAMES = ["<script>x</script>", "$x$ {{x}}", "=1+1", "_草莓"]
LEVELS = [0, 2, 4]


@pytest.fixture(scope="module")
def study():
    def result(level, seed):
        value = 0.8 - (0.03 + seed / 1000) * level
        scores = dict.fromkeys(METRICS, value) | {
            "APs": None,
            "per_class": dict.fromkeys(NAMES, value) | {"unseen": None},
        }
        return RunScores(level, seed, {"box": scores, "mask": scores})

    results = [result(level, seed) for level in LEVELS for seed in range(3)]
    square = labels_of([SQUARE])
    counts = dict.fromkeys(NAMES[:3], (0, 5, 1)) | {NAMES[3]: (0, 1, 5), "unseen": (0, 0, 0)}
    scores = [{"step": step, "split": "val", "box": 0.5, "mask": None} for step in (5, 10)]
    return SweepResults(
        name="<b>sweep</b>",
        noise=Uniform(0),
        recipe="this recipe",
        illustrative=True,
        steps_per_epoch=5,
        results=results,
        fits=all_fits(results, "uniform", list(counts)),
        missing={},
        curves=[
            TrainingCurves(level, 0, [{"step": 1, "loss": 2}, {"step": 10, "loss": 1}], scores) for level in LEVELS
        ],
        size_counts={"train": counts, "test": counts},
        box_size_counts={"train": counts, "test": counts},
        kept_step=10,
        findings=["<i>finding</i>"],
        facts={"Seeds": "0, 1, 2"},
        examples=[
            Example(np.zeros((120, 100, 3), np.uint8), {n: add_noise(Uniform(n), square, Draws(0)) for n in LEVELS})
        ],
    )


@pytest.fixture(scope="module")
def files(study):
    return report_files(study)


def test_the_page_opens_with_the_finding(files):
    first_paragraph = re.search(r"<p[^>]*>(.*?)</p>", files["index.html"].decode())[1]
    assert first_paragraph.startswith(
        "With this recipe, each pixel of uniform noise costs 0.031 box AP (95% interval 0.029"
    )


def test_the_page_is_static_and_all_that_it_names_lies_beside_it(files):
    page = files["index.html"].decode()
    assert not re.search(r"<script|data:|<b>sweep|<i>finding", page)
    assert set(re.findall(r' (?:src|href)="([^#"]+)"', page)) == set(files) - {"index.html"}
    charts = [name for name in files if name.endswith(".svg")]
    assert page.count("<svg") == len(charts)
    assert {"box-ap.svg", "mask-ap-by-size.svg", "box-slope-by-class.svg", "loss.svg", "box-ap-val.svg"} <= set(charts)


def test_names_stay_text_in_charts(files):
    for name in ("box-slope-by-class.svg", "box-ap-medium-classes-1.svg"):
        assert set(NAMES[:3]) <= set(ElementTree.fromstring(files[name]).itertext())
    assert NAMES[3] in ElementTree.fromstring(files["box-ap-large-classes-1.svg"]).itertext()


def test_classes_are_grouped_by_their_commonest_size(study):
    assert class_groups(study.size_counts["test"]) == {"medium": NAMES[:3], "large": NAMES[3:]}


def test_a_photograph_shows_the_noised_outline_outside_the_clean_one(files):
    def leftmost_noised(level):
        row = np.asarray(PIL.Image.open(io.BytesIO(files[f"example-1-level-{level}.jpg"])), int)[140]
        return np.flatnonzero(np.abs(row - NOISED).sum(axis=1) < 120)[:1].tolist()

    assert leftmost_noised(0) == [] and [] < leftmost_noised(4) < leftmost_noised(2)


def test_tables_hold_numbers_and_no_formulas(study):
    tables = {name: list(csv.DictReader(io.StringIO(data.decode()))) for name, data in csv_files(study).items()}
    assert len(tables["fits.csv"]) == len(study.fits)
    assert float(tables["fits.csv"][0]["slope"]) == pytest.approx(-0.031)
    assert "'=1+1" in {row["class_name"] for row in tables["objects.csv"]}
    assert {row["value"] for row in tables["scores.csv"] if row["class_name"] == "unseen"} == {""}


def test_a_new_series_shows_the_change_in_baseline_and_slope(study):
    old, new = (
        {"box": Standing(clean, msgspec.structs.replace(study.fits[0], slope=slope))}
        for clean, slope in ((0.7, -0.02), (0.8, -0.03))
    )
    bare = replace(study, results=[], curves=[], fits=[], change=Change(["the recipe"], "2027-01-02", old, new))
    text = " ".join(re.sub(r"<small>.*?</small>|<[^>]*>", " ", report_files(bare)["index.html"].decode()).split())
    assert "Clean box AP 0.700 0.800 0.100 Box slope −0.0200 −0.0300 −0.0100" in text


def test_a_report_without_results_says_why(study):
    empty = replace(study, results=[], fits=[], curves=[], missing={"uniform-0-seed-0": "It diverged."})
    page = report_files(empty)["index.html"].decode()
    assert "There is no finding yet" in page and "uniform-0-seed-0: It diverged." in page
