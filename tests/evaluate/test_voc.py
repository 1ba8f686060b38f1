import numpy as np
import pytest
from mmdet.evaluation.functional import eval_map

from noisekit.data.annotations import corners
from noisekit.evaluate.voc import voc_ap
from tests.support.results import parsed, random_study


def test_equals_mmdetections_voc_ap():
    content, results = random_study(1)
    truth, found = parsed(content, [each | {"score": each["score"] + n * 1e-4} for n, each in enumerate(results)])
    rows, boxes = np.column_stack([corners(found.boxes), found.scores]), corners(truth.boxes)
    theirs = [[rows[(found.image == image) & (found.label == label)] for label in range(4)] for image in range(9)]
    labels = [
        {
            name + suffix: column[(truth.image == image) & (truth.crowd == bool(suffix))]
            for name, column in (("bboxes", boxes), ("labels", truth.label))
            for suffix in ("", "_ignore")
        }
        for image in range(9)
    ]
    for threshold, ours in voc_ap(truth, found).items():
        assert ours == pytest.approx(eval_map(theirs, labels, iou_thr=float(threshold), logger="silent", nproc=1)[0])
