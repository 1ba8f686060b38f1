import numpy as np
import pytest

from noisekit.evaluate import KINDS, bootstrap, coco
from tests.support.results import parsed, random_study


@pytest.mark.parametrize("kind", KINDS)
def test_a_kind_s_own_overlap_gives_the_ap_that_is_reported(kind):
    truth, detections = parsed(*random_study(0))
    every_image_once = np.ones_like(bootstrap.draw_weights(len(truth.images), 1))
    by_own_overlap = bootstrap.resample(truth, detections, every_image_once)[kind][0, 0]
    assert 0 < by_own_overlap < 1
    assert coco.score(truth, detections)[kind]["AP"] == pytest.approx(by_own_overlap, abs=1e-5)
