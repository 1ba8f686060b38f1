"""The `tiny` refiner's mean IoU on photographs that it has not seen. About 20 CPU minutes with native bf16."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.measure import DATA, Row, at_most, python
from noisekit import api
from noisekit.data import subsets
from noisekit.data.annotations import box_iou, clip_boxes
from noisekit.data.coco import encode_coco, read_coco
from noisekit.trainers.device import native_precision

LEVELS = (0, 0.1, 0.2, 0.3, 0.4, 0.5)
BERRIES, COCO = DATA / "strawberries", DATA / "coco-sample"


def run(folder: Path) -> Iterator[Row]:
    if not (BERRIES.is_dir() and COCO.is_dir()):
        yield Row("the refiner", f"not measured: no {BERRIES} and {COCO}")
        return
    labels = read_coco(BERRIES / "train/_annotations.coco.json").labels
    ranks = subsets.ranks([image.file_name for image in labels.images], 0)
    trusted = labels.with_images(ranks < np.searchsorted(np.bincount(ranks[labels.image]).cumsum(), 250, "right"))
    (folder / "trusted.json").write_bytes(encode_coco(trusted))
    train, test = (
        (folder / "trusted.json", BERRIES / "train"),
        (BERRIES / "valid/_annotations.coco.json", BERRIES / "valid"),
    )
    yield from measure("strawberries", folder, train, test, dict.fromkeys(LEVELS[1:], 0.93))
    train, test = ((COCO / f"annotations/instances_{part}.json", COCO / part) for part in ("train2017", "val2017"))
    yield from measure("coco-sample", folder, train, test, {0.3: 0.83, 0.5: 0.75})


def measure(
    name: str, folder: Path, train: tuple[Path, Path], test: tuple[Path, Path], floors: dict[float, float]
) -> Iterator[Row]:
    """`train` and `test` are each annotations and images."""
    model, noisy, refined, truth = (
        folder / name,
        folder / "noisy.json",
        folder / "refined.json",
        read_coco(test[0]).labels,
    )
    used = python("-m", "noisekit", "refine", "train", train[0], model, "--images", train[1])
    boxes, precision = (~read_coco(train[0]).labels.crowd).sum(), native_precision()
    limit = 15 if precision == "bf16" else 30
    yield at_most(f"{name}: training on {boxes:,} boxes, {precision}", used.cpu / 60, limit, " CPU minutes", 1)

    def mean_iou(path: Path) -> float:
        pair = (clip_boxes(each.boxes, truth.sizes) for each in (read_coco(path).labels, truth))
        return float(box_iou(next(pair), next(pair))[~truth.crowd].mean())

    for level in LEVELS:
        api.noise(test[0], noisy, noise="relative", level=level)
        estimate = api.refine_apply(model, noisy, refined, images=test[1])["estimate"]
        before, after = mean_iou(noisy), mean_iou(refined)
        floor = max(floors.get(level, 0), before) if level else 0.98
        result = f"{after:8.3f}, from {before:.3f} (at least {floor:.3f}); ε seems {estimate:.2f}"
        yield Row(f"{name}: mean IoU at ε = {level:g}", result, after >= floor)
