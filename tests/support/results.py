"""Predictions to score, and pycocotools as the oracle."""

import json

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from noisekit.data.detections import parse_results
from tests.support.labels import document, parse, pixels, rle_of


def parsed(content, results):
    truth = parse(content)
    return truth.labels, parse_results(json.dumps(results).encode(), "results.json", truth)


def without_boxes(results):
    """pycocotools would bin masks by the area of their boxes, if they had them."""
    return [{key: value for key, value in result.items() if key != "bbox"} for result in results]


def pycocotools_on(content, results, iou_type, cap=100):
    truth = COCO()
    truth.dataset = json.loads(json.dumps(content))
    truth.createIndex()
    evaluation = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results))), iou_type)
    evaluation.params.maxDets = [1, 10, cap]
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


def random_study(seed):
    """Triangles of all sizes, with crowds, tied scores, an empty image and an unused class."""
    random = np.random.default_rng(seed)
    objects, results = [], []
    for _ in range(150):
        corner, extent = random.uniform(10, 80, 2), np.exp(random.uniform(2, 5.3, 2))
        ids = {"image_id": int(random.integers(1, 9)), "category_id": int(random.integers(1, 4))}
        ring = corner + extent * [[0, 0], [1, 0], [0.4, 1]]
        shape = {"bbox": [*corner, *extent], "area": extent.prod() / 2, "segmentation": [ring.ravel().tolist()]}
        objects.append(ids | shape | {"iscrowd": int(random.random() < 0.08)})
        for _ in range(random.integers(0, 3)):
            rough = ring + random.normal(0, 0.05, (3, 2)) * extent
            box = [*rough.min(axis=0), *np.ptp(rough, axis=0)]
            mask = rle_of(pixels([rough.ravel().tolist()], 300, 300))
            results.append(ids | {"bbox": box, "segmentation": mask, "score": round(random.random(), 1)})
    content = document(*objects)
    content["images"] = [{"id": n, "file_name": f"{n}.jpg", "width": 300, "height": 300} for n in range(1, 10)]
    content["categories"] = [{"id": n, "name": f"class {n}"} for n in range(1, 5)]
    return content, results


def federated_study(seed):
    """The same with LVIS's fields and no crowds, and with more false alarms in one image than LVIS scores."""
    content, results = random_study(seed)
    random = np.random.default_rng(seed)
    dropped = {(1, 1), (2, 2), (3, 3), (4, 1)}  # their detections stay
    objects = content["annotations"]
    content["annotations"] = [
        each | {"iscrowd": 0} for each in objects if (each["image_id"], each["category_id"]) not in dropped
    ]
    for image in content["images"]:
        image["neg_category_ids"] = [image["id"]] if image["id"] < 3 else []
        image["not_exhaustive_category_ids"] = [label for label in (1, 2, 3) if random.random() < 0.3]
    for category, frequency in zip(content["categories"], "rcff", strict=True):
        category["frequency"] = frequency
    for number in range(340):
        extra = {"image_id": 5, "category_id": number % 3 + 1, "score": round(random.uniform(0.2, 1), 2)}
        results.append(results[number % 50] | extra)
    return content, results
