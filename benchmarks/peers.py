"""The scripts that a researcher would write without noisekit."""

import json
import math
import random
import sys
from pathlib import Path
from typing import Any


def uniform(annotation: dict[str, Any], width: int, height: int, phi: float) -> None:
    import shapely

    parts = [
        shapely.Polygon(zip(ring[::2], ring[1::2], strict=True)).buffer(phi) for ring in annotation["segmentation"]
    ]
    grown = [polygon for part in parts for polygon in getattr(part, "geoms", [part])]
    annotation["segmentation"] = [
        [value for x, y in part.exterior.coords for value in (min(max(x, 0), width), min(max(y, 0), height))]
        for part in grown
    ]
    x, y, w, h = annotation["bbox"]
    annotation |= {"bbox": [x - phi, y - phi, w + 2 * phi, h + 2 * phi], "area": sum(part.area for part in grown)}


def _mean_degrees(dx: float, dy: float) -> int:
    """The diagonal of a vertex's quadrant."""
    if dy <= 0:
        return 315 if dx >= 0 else 225
    return 135 if dx <= 0 else 45


def radial(annotation: dict[str, Any], width: int, height: int, sigma: float) -> None:
    import shapely

    annotation["area"] = 0
    for ring in annotation["segmentation"]:
        centre_x, centre_y = shapely.Polygon(zip(ring[::2], ring[1::2], strict=True)).centroid.coords[0]
        for index in range(0, len(ring), 2):
            dx = ring[index] - centre_x
            dy = ring[index + 1] - centre_y
            theta = math.radians(abs(random.gauss(_mean_degrees(dx, dy), 15)))
            distance = abs(random.gauss(0, sigma))
            ring[index] = min(max(ring[index] + distance * math.cos(theta), 0), width)
            ring[index + 1] = min(max(ring[index + 1] + distance * math.sin(theta), 0), height)
        annotation["area"] += shapely.Polygon(zip(ring[::2], ring[1::2], strict=True)).area
    moves = [
        -abs(random.gauss(0, 1)),
        -abs(random.gauss(0, 1)),
        abs(random.gauss(0, sigma)),
        abs(random.gauss(0, sigma)),
    ]
    annotation["bbox"] = [value + move for value, move in zip(annotation["bbox"], moves, strict=True)]


def noise(name: str, source: str, target: str, level: str) -> None:
    add_noise = {"uniform": uniform, "radial": radial}[name]
    document = json.loads(Path(source).read_text())
    images = {image["id"]: image for image in document["images"]}
    for annotation in document["annotations"]:
        image = images[annotation["image_id"]]
        add_noise(annotation, image["width"], image["height"], float(level))
    with Path(target).open("w") as file:
        json.dump(document, file)


def evaluate(truth: str, results: str) -> None:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    labels = COCO(truth)
    detections = labels.loadRes(results)
    for iou_type in ("bbox", "segm"):
        evaluation = COCOeval(labels, detections, iou_type)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()


if __name__ == "__main__":
    if sys.argv[1] == "eval":
        evaluate(*sys.argv[2:])
    else:
        noise(*sys.argv[1:])
