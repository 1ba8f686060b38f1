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
SIDE = 640  # px, of every image
CLASSES = 80
BLOBS = 2000
GUESSES = 3  # for each object
RIGHT_CLASS = 0.67  # the share of guesses that keep their object's class

Record = dict[str, Any]  # as in a COCO file


def real_file() -> Path | None:
    path = DATA / "coco-sample/annotations/instances_train2017.json"
    return path if path.is_file() else None


def _templates() -> list[Record]:
    """Objects to repeat: COCO's own if they are at hand, or else blobs with about as many vertices."""
    if path := real_file():
        records = msgspec.json.decode(path.read_bytes())["annotations"]
        return [record for record in records if not record["iscrowd"]]
    random = np.random.default_rng(0)
    return [_blob(random) for _ in range(BLOBS)]


def _blob(random: np.random.Generator) -> Record:
    vertices = random.integers(6, 48)
    angles = np.sort(random.uniform(0, 2 * np.pi, vertices))
    size = np.exp(random.uniform(1.5, 5))
    radii = size * (1 + 0.3 * np.sin(3 * angles) + random.normal(0, 0.05, vertices))
    centre = random.uniform(220, 420, 2)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    ring = (centre + radii[:, None] * directions).round(2)
    x, y = ring.T
    area = abs(np.sum(x * np.roll(y, 1) - y * np.roll(x, 1))) / 2
    box = np.round([*ring.min(axis=0), *np.ptp(ring, axis=0)], 2).tolist()
    return {"segmentation": [ring.ravel().tolist()], "area": float(area), "iscrowd": 0, "bbox": box}


def write_labels(path: Path, count: int) -> list[Record]:
    templates = _templates()
    random = np.random.default_rng(1)
    images = round(count / PER_IMAGE)
    names = [*COCO_CLASSES, *(f"class {number}" for number in range(CLASSES - len(COCO_CLASSES)))]
    image_ids = np.sort(random.integers(1, images + 1, count)).tolist()
    class_ids = random.integers(1, CLASSES + 1, count).tolist()
    records = []
    for number in range(count):
        ids = {"id": number + 1, "image_id": image_ids[number], "category_id": class_ids[number]}
        records.append(templates[number % len(templates)] | ids)
    document = {
        "info": {},
        "images": [
            {"id": number, "file_name": f"{number:012d}.jpg", "width": SIDE, "height": SIDE}
            for number in range(1, images + 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(names, 1)],
        "annotations": records,
    }
    path.write_bytes(msgspec.json.format(msgspec.json.encode(document), indent=0))
    return records


def write_results(path: Path, records: list[Record]) -> None:
    random = np.random.default_rng(2)
    path.write_bytes(msgspec.json.encode([_guess(record, random) for record in records * GUESSES]))


def _guess(record: Record, random: np.random.Generator) -> Record:
    """An object, shifted, and perhaps in another class."""
    corner = record["bbox"][:2]
    size = record["bbox"][2:]
    shift = random.normal(0, 0.08, 2) * size
    rings = [(np.reshape(ring, (-1, 2)) + shift).ravel().tolist() for ring in record["segmentation"]]
    class_id = record["category_id"] if random.random() < RIGHT_CLASS else int(random.integers(1, CLASSES + 1))
    return {
        "image_id": record["image_id"],
        "category_id": class_id,
        "bbox": np.round([*(shift + corner), *size], 2).tolist(),
        "segmentation": masks.draw(rings, SIDE, SIDE),
        "score": random.random(),
    }


if __name__ == "__main__":
    labels_path, object_count, *results_paths = sys.argv[1:]
    written = write_labels(Path(labels_path), int(object_count))
    if results_paths:
        write_results(Path(results_paths[0]), written)
