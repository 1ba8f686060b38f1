"""Annotation files of any size. Run as a process of its own, so that its memory is not counted as another's."""

import sys
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from benchmarks.measure import DATA
from noisekit.data import masks
from noisekit.datasets.official import COCO_CLASSES

PER_IMAGE = 7.3  # objects, as in COCO


def real_file() -> Path | None:
    path = DATA / "coco-sample/annotations/instances_train2017.json"
    return path if path.is_file() else None


def _models() -> list[dict[str, Any]]:
    """Objects to repeat: COCO's own if they are at hand, or else blobs with about as many vertices."""
    if path := real_file():
        objects = msgspec.json.decode(path.read_bytes())["annotations"]
        return [each for each in objects if not each["iscrowd"]]
    random, objects = np.random.default_rng(0), []
    for _ in range(2000):
        angles, size = np.sort(random.uniform(0, 2 * np.pi, random.integers(6, 48))), np.exp(random.uniform(1.5, 5))
        radii = size * (1 + 0.3 * np.sin(3 * angles) + random.normal(0, 0.05, len(angles)))
        ring = (random.uniform(220, 420, 2) + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])).round(
            2
        )
        area = abs(np.sum(ring[:, 0] * np.roll(ring[:, 1], 1) - ring[:, 1] * np.roll(ring[:, 0], 1))) / 2
        box = np.round([*ring.min(axis=0), *np.ptp(ring, axis=0)], 2).tolist()
        objects.append({"segmentation": [ring.ravel().tolist()], "area": float(area), "iscrowd": 0, "bbox": box})
    return objects


def write_labels(path: Path, count: int) -> list[dict[str, Any]]:
    models, random, images = _models(), np.random.default_rng(1), round(count / PER_IMAGE)
    names = [*COCO_CLASSES, *(f"class {number}" for number in range(69))]
    owners, labels = np.sort(random.integers(1, images + 1, count)).tolist(), random.integers(1, 81, count).tolist()
    objects = [
        models[number % len(models)] | {"id": number + 1, "image_id": owners[number], "category_id": labels[number]}
        for number in range(count)
    ]
    document = {
        "info": {},
        "images": [{"id": n, "file_name": f"{n:012d}.jpg", "width": 640, "height": 640} for n in range(1, images + 1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        "annotations": objects,
    }
    path.write_bytes(msgspec.json.format(msgspec.json.encode(document), indent=0))
    return objects


def write_results(path: Path, objects: list[dict[str, Any]]) -> None:
    """Three shifted guesses for each object, a third of them in another class."""
    random, results = np.random.default_rng(2), []
    for each in objects * 3:
        shift = random.normal(0, 0.08, 2) * each["bbox"][2:]
        mask = masks.draw(
            [(np.reshape(ring, (-1, 2)) + shift).ravel().tolist() for ring in each["segmentation"]], 640, 640
        )
        label = each["category_id"] if random.random() < 0.67 else int(random.integers(1, 81))
        box = np.round([*(shift + each["bbox"][:2]), *each["bbox"][2:]], 2).tolist()
        results.append(
            {
                "image_id": each["image_id"],
                "category_id": label,
                "bbox": box,
                "segmentation": mask,
                "score": random.random(),
            }
        )
    path.write_bytes(msgspec.json.encode(results))


if __name__ == "__main__":
    written = write_labels(Path(sys.argv[1]), int(sys.argv[2]))
    if sys.argv[3:]:
        write_results(Path(sys.argv[3]), written)
