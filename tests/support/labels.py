"""Small annotation files, and pycocotools' view of them."""

import json

import numpy as np
import shapely
from pycocotools import mask as coco_mask

from noisekit.data.coco import parse_coco

ODD_NAMES = ("<b>x</b>", "$x$ {{x}} [red]", "=1+1 ../")
SQUARE = [20, 30, 60, 30, 60, 70, 20, 70]


def document(*objects, width=100, height=120):
    """One image and one class. Each object is a dict of the keys that differ from a plain square's."""
    plain = {"image_id": 1, "category_id": 1, "bbox": [20, 30, 40, 40], "area": 1600, "iscrowd": 0}
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": width, "height": height}],
        "categories": [{"id": 1, "name": "dog"}],
        "annotations": [
            {"id": number, **plain, "segmentation": [SQUARE], **own} for number, own in enumerate(objects or [{}], 1)
        ],
    }


def parse(content):
    return parse_coco(json.dumps(content).encode(), "labels.json")


def labels_of(*segmentations, **size):
    """Objects whose boxes and areas come from their masks."""
    return parse(
        document(*({"segmentation": each, "bbox": None, "area": None} for each in segmentations), **size)
    ).labels


def pixels(segmentation, width=100, height=120):
    if isinstance(segmentation, list):
        segmentation = coco_mask.merge(coco_mask.frPyObjects(segmentation, height, width))
    return coco_mask.decode(segmentation).astype(bool)


def rle_of(mask):
    rle = coco_mask.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def doughnut(width=100, height=120):
    y, x = np.mgrid[:height, :width]
    radius = np.hypot(x - 50, y - 60)
    return (radius > 16) & (radius < 32)


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def scattered(images=150, per_image=6, classes=("cat", "dog", "hen"), seed=0):
    """Rough outlines of all sizes, each in a cell of its own and well inside its image."""
    random, objects = np.random.default_rng(seed), []
    for number in range(images * per_image):
        centre, radii = 150 + 300 * np.array(divmod(number % per_image, 2)), np.exp(random.uniform(2.2, 4.3, 2))
        angles = np.arange(14) * 2 * np.pi / 14
        ring = centre + radii * np.column_stack([np.cos(angles), np.sin(angles)]) * random.uniform(0.85, 1, (14, 1))
        ids = {"image_id": number // per_image, "category_id": int(random.integers(len(classes)))}
        box = np.round([*ring.min(axis=0), *np.ptp(ring, axis=0)], 2).tolist()
        area = shapely.Polygon(ring).area
        objects.append(ids | {"bbox": box, "area": area, "segmentation": [ring.round(2).ravel().tolist()]})
    return document(*objects) | {
        "images": [{"id": n, "file_name": f"{n}.jpg", "width": 900, "height": 600} for n in range(images)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes)],
    }


def saved(path, content):
    path.write_text(json.dumps(content))
    return path


def crowded(objects):
    """One image of small boxes in rows, which do not touch."""
    boxes = [[number % 20 * 12, number // 20 * 12, 10, 10] for number in range(objects)]
    return document(*({"bbox": box, "area": 100, "segmentation": []} for box in boxes), width=256, height=256)
