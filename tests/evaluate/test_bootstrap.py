import numpy as np
import pytest

from noisekit.evaluate import bootstrap
from tests.support.labels import document, parse
from tests.support.results import parsed, pycocotools_on, random_study, without_boxes


def repeated(items, key, counts):
    """Each image's items, as often as it was drawn. The copies of an image follow it."""
    return [item | {key: 100 * item[key] + copy} for item in items for copy in range(counts[item[key] - 1])]


@pytest.mark.parametrize("seed", range(3))
def test_a_replicate_equals_pycocotools_on_repeated_images(seed):
    content, results = random_study(seed)
    # Copies of detections that tie with others could be ranked in more than one order.
    results = [each | {"score": each["score"] + number * 1e-5} for number, each in enumerate(results)]
    weights = bootstrap.draw_weights(9, 3)
    tables, counts = bootstrap.resample(*parsed(content, results), weights), weights[:, seed]
    assert counts.max() > 1 and counts.sum() == 9
    objects = repeated(content["annotations"], "image_id", counts)
    copies = content | {
        "images": repeated(content["images"], "id", counts),
        "annotations": [each | {"id": number} for number, each in enumerate(objects, 1)],
    }
    for kind, iou_type, own in (("box", "bbox", results), ("mask", "segm", without_boxes(results))):
        oracle = pycocotools_on(copies, repeated(own, "image_id", counts), iou_type)
        by_class = oracle.eval["precision"][:, :, :, 0, -1].mean(axis=(0, 1))
        expected = np.array([*oracle.stats[:6], *by_class])
        assert tables[kind][:, seed] == pytest.approx(np.where(expected < 0, np.nan, expected), abs=1e-5, nan_ok=True)


def test_no_predictions_score_0_in_every_replicate():
    tables = bootstrap.resample(*parsed(random_study(0)[0], []), bootstrap.draw_weights(9, 5))
    assert (tables["box"][0] == 0).all() and (tables["mask"][0] == 0).all()


def test_replicates_are_widened_for_rare_classes_and_unknown_for_too_few_images():
    def on_images(count, category):
        return [{"image_id": n, "category_id": category, "bbox": [0, 0, 50, 50]} for n in range(1, count + 1)]

    content = document(*on_images(10, 1), *on_images(2, 2))
    content["images"] = [{"id": n, "file_name": f"{n}.jpg", "width": 99, "height": 99} for n in range(1, 11)]
    content["categories"] = [{"id": 1, "name": "common"}, {"id": 2, "name": "rare"}]
    factors = bootstrap.widening(parse(content).labels)
    student = 2.262 / 1.960  # for 9 degrees of freedom
    overall = student * (1 + (1 / 10**2 + 1 / 2**2) / (1 / 10 + 1 / 2)) ** 0.5
    expected = [overall] * 3 + [np.nan, overall, np.nan, student * 1.1**0.5, np.nan]
    assert factors["box"] == pytest.approx(expected, rel=1e-3, nan_ok=True)
    wider = bootstrap.widened({"box": np.tile(np.float32([0.4, 0.6, np.nan]), (8, 1))}, factors)["box"]
    assert wider[0, :2] == pytest.approx([0.5 - 0.1 * overall, 0.5 + 0.1 * overall], rel=1e-3)
