import numpy as np
import pytest

from noisekit.evaluate import bootstrap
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
