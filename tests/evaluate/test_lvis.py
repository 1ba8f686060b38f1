"""Files with LVIS's fields. The stated figures are those of lvis-api 0.5.3 on the same data."""

import json

import numpy as np
import pytest

from noisekit import api
from noisekit.data.coco import encode_coco, parse_coco
from noisekit.evaluate import bootstrap, score
from tests.support.labels import document, parse, saved
from tests.support.results import federated_study, parsed

FIGURES = ["AP", "AP50", "AP75", "APs", "APm", "APl", "APr", "APc", "APf", "ARmax", "ARs", "ARm", "ARl"]
LVIS_API = {
    "box": [
        0.21806,
        0.301287,
        0.277802,
        0.244615,
        0.214659,
        0.258229,
        0.115514,
        0.413006,
        0.125659,
        0.539152,
        0.551349,
        0.532651,
        0.361111,
    ],
    "mask": [
        0.201646,
        0.301287,
        0.271131,
        0.189103,
        0.21696,
        0.339604,
        0.098923,
        0.401548,
        0.104465,
        0.488099,
        0.501984,
        0.482066,
        0.338889,
    ],
}


@pytest.fixture(scope="module")
def study():
    return parsed(*federated_study(0))


@pytest.mark.parametrize("kind", LVIS_API)
def test_scores_and_their_replicates_are_lvis_apis(study, kind):
    scores = score(*study)[kind]
    assert [scores[name] for name in FIGURES] == pytest.approx(LVIS_API[kind], abs=1e-6)
    table = bootstrap.resample(*study, np.ones((9, 1), np.int32))[kind]
    assert table[:6, 0] == pytest.approx(LVIS_API[kind][:6], abs=1e-5)


def test_stored_labels_keep_the_fields(study):
    truth, detections = study
    assert score(parse_coco(encode_coco(truth), "stored").labels, detections) == score(truth, detections)


@pytest.mark.parametrize(
    ("fields", "ap"),
    [
        ({}, 0.5),
        ({"neg_category_ids": []}, 1),
        ({"neg_category_ids": ["1", 77]}, 0.5),
        ({"neg_category_ids": [1], "not_exhaustive_category_ids": [1]}, 1),
        ({"neg_category_ids": None, "not_exhaustive_category_ids": [1]}, 1),
    ],
)
def test_a_false_alarm_counts_only_where_its_class_was_fully_labelled(tmp_path, fields, ap):
    content = document()
    content["images"].append({"id": 2, "file_name": "b.jpg", "width": 100, "height": 120, **fields})
    results = [{"image_id": image, "category_id": 1, "bbox": [20, 30, 40, 40], "score": image} for image in (1, 2)]
    truth = saved(tmp_path / "truth.json", content)
    assert api.eval(truth, saved(tmp_path / "results.json", results))["box"]["AP"] == pytest.approx(ap)


def test_convert_renumbers_the_fields_with_the_categories(tmp_path):
    content = document({"category_id": "dog"})
    content["categories"] = [{"id": "dog", "name": "dog"}, {"id": "cat", "name": "cat"}]
    content["images"][0] |= {"neg_category_ids": ["cat"], "not_exhaustive_category_ids": ["dog"]}
    api.convert(saved(tmp_path / "in.json", content), tmp_path / "out.json")
    (image,) = parse(json.loads((tmp_path / "out.json").read_text())).labels.images
    assert (image.absent, image.partial) == ({"cat"}, {"dog"})
