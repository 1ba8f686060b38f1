"""The `tiny` refiner's mean IoU on photographs that it has not seen. About 20 CPU minutes with native bf16."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measure import DATA, Row, at_most, python
from noisekit import api
from noisekit.data import subsets
from noisekit.data.annotations import Annotations, box_iou, clip_boxes
from noisekit.data.coco import encode_coco, read_coco
from noisekit.trainers.device import native_precision

LEVELS = (0, 0.1, 0.2, 0.3, 0.4, 0.5)
BERRIES = DATA / "strawberries"
COCO = DATA / "coco-sample"
TRUSTED_BERRIES = 250  # boxes, at most
CLEAN_FLOOR = 0.98  # the mean IoU that exact boxes must keep


class Labelled(NamedTuple):
    annotations: Path
    images: Path


def run(folder: Path) -> Iterator[Row]:
    if not (BERRIES.is_dir() and COCO.is_dir()):
        yield Row("the refiner", f"not measured: no {BERRIES} and {COCO}")
        return
    train = Labelled(folder / "trusted.json", BERRIES / "train")
    test = Labelled(BERRIES / "valid/_annotations.coco.json", BERRIES / "valid")
    train.annotations.write_bytes(encode_coco(_trusted_berries()))
    yield from measure("strawberries", folder, train, test, dict.fromkeys(LEVELS[1:], 0.93))

    train = Labelled(COCO / "annotations/instances_train2017.json", COCO / "train2017")
    test = Labelled(COCO / "annotations/instances_val2017.json", COCO / "val2017")
    yield from measure("coco-sample", folder, train, test, {0.3: 0.83, 0.5: 0.75})


def _trusted_berries() -> Annotations:
    labels = read_coco(BERRIES / "train/_annotations.coco.json").labels
    ranks = subsets.ranks([image.file_name for image in labels.images], 0)
    boxes_so_far = np.bincount(ranks[labels.image]).cumsum()
    images = np.searchsorted(boxes_so_far, TRUSTED_BERRIES, "right")
    return labels.with_images(ranks < images)


def measure(name: str, folder: Path, train: Labelled, test: Labelled, floors: dict[float, float]) -> Iterator[Row]:
    """`floors` are the least mean IoU, by level."""
    model = folder / name
    used = python("-m", "noisekit", "refine", "train", train.annotations, model, "--images", train.images)
    boxes = (~read_coco(train.annotations).labels.crowd).sum()
    precision = native_precision()
    minutes = 15 if precision == "bf16" else 30
    yield at_most(f"{name}: training on {boxes:,} boxes, {precision}", used.cpu / 60, minutes, " CPU minutes", places=1)

    truth = read_coco(test.annotations).labels
    noisy = folder / "noisy.json"
    refined = folder / "refined.json"
    for level in LEVELS:
        api.noise(test.annotations, noisy, noise="relative", level=level)
        estimate = api.refine_apply(model, noisy, refined, images=test.images)["estimate"]
        before = _mean_iou(noisy, truth)
        after = _mean_iou(refined, truth)
        floor = max(floors.get(level, 0), before) if level else CLEAN_FLOOR
        result = f"{after:8.3f}, from {before:.3f} (at least {floor:.3f}); ε seems {estimate:.2f}"
        yield Row(f"{name}: mean IoU at ε = {level:g}", result, after >= floor)


def _mean_iou(path: Path, truth: Annotations) -> float:
    boxes = clip_boxes(read_coco(path).labels.boxes, truth.sizes)
    true_boxes = clip_boxes(truth.boxes, truth.sizes)
    return float(box_iou(boxes, true_boxes)[~truth.crowd].mean())
