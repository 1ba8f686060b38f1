from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.ndimage

from noisekit import api
from noisekit.errors import InputError
from tests.support.labels import ODD_NAMES, pixels, rle_of, saved, scattered
from tests.support.results import pycocotools_on, without_boxes
from tests.support.sweeps import noisekit, noisekit_json

CONTENT = scattered(images=8, classes=ODD_NAMES)


def predictions(grown=0, kept=1.0):
    """Each object, a little displaced, and then grown by whole pixels."""
    random, results = np.random.default_rng(0), []
    for each in CONTENT["annotations"][: round(kept * len(CONTENT["annotations"]))]:
        shift = random.normal(0, 1, 2)
        mask = pixels([(np.reshape(each["segmentation"], (-1, 2)) + shift).ravel().tolist()], 900, 600)
        if grown:
            mask = scipy.ndimage.distance_transform_edt(~mask) <= grown + 0.3
        box = np.add(each["bbox"], [*(shift - grown), 2 * grown, 2 * grown]).tolist()
        results.append(each | {"bbox": box, "segmentation": rle_of(mask), "score": random.random()})
    return results


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(tmp_path / "truth.json", CONTENT), saved(tmp_path / "results.json", predictions())


def test_the_forecast_is_the_score_of_predictions_that_have_the_noises_bias(files):
    found = noisekit_json("forecast", *files, "--noise", "uniform", "--levels", "0, 4")
    clean, noisy = found["forecast"]
    assert ([clean["level"], noisy["level"]], [clean["trained"], noisy["trained"]]) == ([0, 4], [True, False])
    assert {kind: clean[kind] for kind in ("box", "mask")} == api.eval(*files)
    grown = predictions(grown=4)
    assert noisy["box"]["AP"] == pytest.approx(pycocotools_on(CONTENT, grown, "bbox").stats[0])
    assert noisy["mask"]["AP"] == pytest.approx(
        pycocotools_on(CONTENT, without_boxes(grown), "segm").stats[0], abs=0.02
    )
    assert 0 < found["tolerance"][0]["low"] < found["tolerance"][0]["level"] < 4

    page = Path(found["report"])
    assert "4 (forecast)" in page.read_text() and "<b>x" not in page.read_text()
    texts = {text for chart in page.parent.glob("*.svg") for text in ElementTree.parse(chart).getroot().itertext()}
    assert {"forecast", *ODD_NAMES} <= texts
    assert "'=1+1" in page.with_name("forecast.csv").read_text()


def test_zero_mean_noise_asks_for_an_anchor_and_then_passes_through_it(files, tmp_path):
    command = ["forecast", *files, "--noise", "relative", "--levels", "0,0.25,0.5"]
    assert "--anchor 0.5=RESULTS.json" in noisekit(*command, status=2).stderr
    anchor = saved(tmp_path / "anchor.json", predictions(kept=0.7))
    clean, between, top = (row["box"]["AP"] for row in noisekit_json(*command, "--anchor", f"0.5={anchor}")["forecast"])
    assert top == pytest.approx(api.eval(files[0], anchor)["box"]["AP"])
    assert clean - between == pytest.approx((clean - top) / 4)
    two_models = api.forecast(*files, noise="relative", levels=[0.5], anchors={0.5: anchor})
    assert two_models["tolerance"][0]["low"] is None and "three seeds" in two_models["caveats"][1]


def test_boxes_alone_give_a_forecast_for_boxes(files):
    saved(files[1], [each | {"segmentation": None} for each in predictions()])
    assert api.forecast(*files, noise="radial", levels=[3])["forecast"][0]["mask"] is None
    with pytest.raises(InputError, match="changes only masks"):
        api.forecast(*files, noise="simplify", levels=[3], anchors={3: files[1]})


@pytest.mark.parametrize("levels", ["1;2", "nan", "-1", ""])
def test_wrong_levels_are_refused(files, levels):
    assert "level" in noisekit("forecast", *files, "--levels", levels, status=2).stderr


def test_the_tolerance_does_not_follow_the_levels_asked_for(files):
    saved(files[1], [each | {"segmentation": None} for each in predictions()])
    coarse, fine = (api.forecast(*files, levels=levels)["tolerance"] for levels in ([10], [0, 0.3, 2, 4, 6]))
    assert coarse == fine and coarse[0]["low"] > 0


def test_a_trace_of_noise_changes_nothing_where_boxes_leave_the_image(files):
    def to_the_edge(box, beyond):
        return [-beyond, box[1], box[0] + box[2] + beyond, box[3]]

    objects = [each | {"bbox": to_the_edge(each["bbox"], 0)} for each in CONTENT["annotations"]]
    saved(files[0], CONTENT | {"annotations": objects})
    saved(files[1], [each | {"bbox": to_the_edge(each["bbox"], 40)} for each in predictions()])
    clean, trace = api.forecast(*files, levels=[0, 1e-6])["forecast"]
    assert clean["box"]["AP"] == api.eval(*files)["box"]["AP"] < 0.9
    for kind in ("box", "mask"):
        assert trace[kind]["AP"] == pytest.approx(clean[kind]["AP"], abs=1e-6)


def test_a_model_whose_boxes_run_tight_is_remarked_on(files):
    def tight(x, y, width, height):
        return [x + 1.5, y + 1.5, width - 3, height - 3]

    saved(files[1], [each | {"bbox": tight(*each["bbox"]), "segmentation": None} for each in predictions()])
    assert any(note.startswith("Box AP first rises") for note in api.forecast(*files, levels=[10])["caveats"])


def test_the_sheet_names_the_classes_that_the_model_predicts_and_an_audit_reads_it(files):
    saved(files[1], [each for each in predictions() if each["category_id"] < 2])
    sheet = api.forecast(*files, levels=[2], out="model")["acceptance"]
    assert sheet["classes"] == list(ODD_NAMES[:2])
    assert [allowance["kind"] for allowance in sheet["allowances"]] == ["box", "mask"]
    page = Path("model/acceptance.html").read_text()
    assert "<b>x" not in page and "&lt;b&gt;x" in page
    verdict = api.audit(files[0], files[0], spec="model/acceptance.json")["verdict"]
    assert any(f"not made for {ODD_NAMES[2]!r}" in reason for reason in verdict["reasons"])
