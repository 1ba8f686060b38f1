"""Images with more objects than COCO scores."""

import numpy as np
import pytest

from noisekit.evaluate import bootstrap, score
from tests.support.labels import crowded
from tests.support.results import parsed, pycocotools_on


def test_perfect_detections_of_300_objects_score_1():
    content = crowded(300)
    truth, detections = parsed(content, [each | {"score": 0.9} for each in content["annotations"]])
    scores = score(truth, detections)["box"]
    assert (scores["AP"], scores["ARs"], scores["ARmax"], scores["AR100"]) == pytest.approx((1, 1, 1, 1 / 3))
    assert bootstrap.resample(truth, detections, np.ones((1, 1), np.int32))["box"][0, 0] == pytest.approx(1)


@pytest.mark.parametrize(("objects", "cap"), [(100, 100), (101, 250)])
def test_scores_are_pycocotools_at_the_cap(objects, cap):
    random = np.random.default_rng(0)
    content = crowded(objects)
    results = [
        each | {"bbox": (each["bbox"] + random.normal(0, 0.6, 4)).tolist(), "score": random.random()}
        for each in content["annotations"] * 3
    ]
    expected = pycocotools_on(content, results, "bbox", cap).eval["precision"][..., 0, -1].mean()
    truth, detections = parsed(content, results)
    scores = score(truth, detections)["box"]
    assert scores["AP"] == pytest.approx(expected)
    assert ("ARmax" in scores) == (cap > 100)
    table = bootstrap.resample(truth, detections, np.ones((1, 1), np.int32))["box"]
    assert table[0, 0] == pytest.approx(expected, abs=1e-5)
