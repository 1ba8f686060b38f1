"""What a step asks of a GPU, beside stock MMDetection with AMP. None of it needs a GPU, or measures one.

Launches and waits are counted on a mock GPU, for the full models' layers with a sixteenth of their channels. Host time
is that of the GPU's code path on one CPU thread, with so few channels, pixels and RoIs that arithmetic is negligible.
"""

import json
import sys
import time
import timeit
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch import Tensor

from benchmarks import mock_gpu
from benchmarks.measure import Row, at_most, python, ratio
from noisekit.trainers import device

OBJECTS = 7  # in a COCO image
ANCHORS = 268_569  # at 1333 × 800
CROWD = 300
MASK_ROIS = (14, 100)  # in a step: just its objects, as when training starts, and many proposals on them too
ROUNDS = 60
COCO_IMAGES = {"train": 19_946, "val": 5_054, "test": 1_775}
STEP_ARITHMETIC = 0.043  # seconds for which a `paper` step keeps an H100 busy; a slower GPU makes the share smaller
PREDICTION_ARITHMETIC = STEP_ARITHMETIC / 6  # a third of a step is its forward pass, over two images
SCORING_SECONDS = 0.001  # for an image's boxes and masks
LOADER_SECONDS = 1  # to start the loaders for a split
START_SECONDS = 120  # to import, fetch 4 GB of images and noise the labels

KERNELS = torch.library.Library("aten", "IMPL")
POOLING = torch.library.Library("torchvision", "IMPL")


def run(folder: Path) -> Iterator[Row]:
    def measured(*arguments: str | int) -> Any:
        python("-m", "benchmarks.gpu_counts", folder, *arguments)
        return json.loads((folder / "result.json").read_text())

    for recipe in ("standard", "paper"):
        ours, stock = (measured("counts", contender, recipe, OBJECTS) for contender in ("noisekit", "stock"))
        most = 1000 if recipe == "standard" else stock["launches"] // 2
        yield _beside(f"{recipe} step: launches", ours["launches"], stock["launches"], most)
        yield _beside(f"{recipe} step: waits", ours["waits"], stock["waits"], 10)
    ours, stock = (measured("counts", contender, "standard", CROWD) for contender in ("noisekit", "stock"))
    yield _beside(f"standard step, {CROWD} objects an image: launches", ours["launches"], stock["launches"], None)
    yield _beside(f"standard step, {CROWD} objects an image: waits", ours["waits"], stock["waits"], 10)

    for recipe, mask_rois in product(("standard", "paper"), MASK_ROIS):
        step = measured("host", recipe, mask_rois)
        work = f"{recipe} step, {mask_rois} mask RoIs: host time"
        stock_ms = 1000 * (step["stock"] + step["shuffle"])
        yield ratio(work, 1000 * step["noisekit"], stock_ms, 2 if recipe == "standard" else None, "ms")
        yield ratio(
            "  without stock's shuffle of the anchors", 1000 * step["noisekit"], 1000 * step["stock"], unit="ms"
        )
    prediction = measured("predicting")["seconds"]
    yield Row("paper: host time to predict an image with 100 masks", f"{1000 * prediction:8.2f} ms")
    share = _share_outside_steps(step["noisekit"], prediction)
    yield at_most("coco-radial: share of a run outside steps, estimated", share, 0.05)


def _beside(work: str, ours: int, stock: int, most: int | None) -> Row:
    limit = f" (at most {most:,})" if most else ""
    return Row(work, f"{ours:8,}, stock {stock:,}{limit}", ours <= most if most else None)


def _share_outside_steps(step_seconds: float, prediction_seconds: float) -> float:
    """A step's host time and arithmetic overlap. A prediction's are taken not to."""
    from noisekit.trainers.mmdet.options import RecipeOptions, flatten
    from noisekit.trainers.mmdet.training import MOST_IMAGES_SCORED

    recipe = flatten(RecipeOptions(name="paper"), classes=11, masks=True, images=COCO_IMAGES["train"], val=True)
    assert recipe.score_every
    points = -(-recipe.steps // recipe.score_every)
    images = points * sum(MOST_IMAGES_SCORED.values()) + COCO_IMAGES["test"]
    outside: float = START_SECONDS + points * len(MOST_IMAGES_SCORED) * LOADER_SECONDS
    outside += images * (prediction_seconds + PREDICTION_ARITHMETIC + SCORING_SECONDS)
    return outside / (outside + recipe.steps * max(step_seconds, STEP_ARITHMETIC))


def counts(folder: Path, contender: str, name: str, objects: str) -> dict[str, int]:
    """Of the second step, since the first also fills caches."""
    mock_gpu.install()
    from benchmarks import contenders

    split = contenders.generated(folder, images=2, objects=int(objects))
    recipe = contenders.recipe_named(name, narrower=16)
    trainer = contenders.CONTENDERS[contender](recipe, "bf16", split)
    batches = trainer.batches(recipe, split, torch.device("cpu"))
    for _ in range(2):
        mock_gpu.take_counts()
        trainer.learn_from(next(batches))
    counted = mock_gpu.take_counts()
    return {"launches": counted.launches, "waits": counted.waits.total()}


def _without_arithmetic() -> None:
    """Take a GPU's branches, and have the kernels that are slow on a CPU at any size give zeros at once."""
    device.prepare("fp32", threads=1)
    torch.Tensor.is_cpu = False

    def convolve(features: Tensor, weight: Tensor, _: Any, stride: Any, *options: Any) -> Tensor:
        images, _, height, width = features.shape
        is_transposed = options[2]
        if is_transposed:
            return features.new_zeros(images, weight.shape[1], height * stride[0], width * stride[0])
        return features.new_zeros(images, len(weight), -(-height // stride[0]), -(-width // stride[0]))

    def gradients(gradient: Tensor, features: Tensor, weight: Tensor, bias_shape: Any, *options: Any) -> Any:
        is_wanted = options[-1]
        return (
            torch.zeros_like(features) if is_wanted[0] else None,
            torch.zeros_like(weight),
            weight.new_zeros(bias_shape) if is_wanted[2] else None,
        )

    def pool(features: Tensor, rois: Tensor, _: float, height: int, width: int, *options: Any) -> Tensor:
        return features.new_zeros(len(rois), features.shape[1], height, width)

    def unpool(gradient: Tensor, *options: Any) -> Tensor:
        return gradient.new_zeros(options[4:8])

    warnings.filterwarnings("ignore", "Warning only once for all operators")  # that a kernel is replaced
    KERNELS.impl("aten::convolution", convolve, "CPU")
    KERNELS.impl("aten::convolution_backward", gradients, "CPU")
    POOLING.impl("roi_align", pool, "CPU", allow_override=True)
    POOLING.impl("_roi_align_backward", unpool, "CPU", allow_override=True)


def host(folder: Path, name: str, mask_rois: str) -> dict[str, float]:
    """The median seconds of steps that take turns. Batches are ready, as a GPU's loaders would have them."""
    from benchmarks import contenders

    split = contenders.generated(folder, images=8, objects=OBJECTS)
    recipe = contenders.recipe_named(name, narrower=64, image_size=64, learning_rate=1e-6)
    recipe.model["roi_head"]["mask_head"]["class_agnostic"] = True
    recipe.model["train_cfg"]["rpn_proposal"] |= {"nms_pre": 64, "max_per_img": 64}
    targets = recipe.model["train_cfg"]["rcnn"]
    targets["assigner"] |= {"pos_iou_thr": 1e-4, "neg_iou_thr": 1e-4}  # so that there are enough positives
    targets["sampler"] |= {"num": 64, "pos_fraction": int(mask_rois) / 128}
    _without_arithmetic()

    trainers = {who: make(recipe, "bf16", split) for who, make in contenders.CONTENDERS.items()}
    batches = {who: trainer.batches(recipe, split, torch.device("cpu")) for who, trainer in trainers.items()}
    seconds: dict[str, list[float]] = {who: [] for who in trainers}
    for _ in range(ROUNDS):
        for who, trainer in trainers.items():
            batch = next(batches[who])
            started = time.process_time()
            trainer.learn_from(batch)
            seconds[who].append(time.process_time() - started)
    # The stock sampler shuffles each image's anchors on the host, even with a GPU. Small images would hide that.
    seconds["shuffle"] = timeit.repeat(lambda: [torch.randperm(ANCHORS) for _ in range(recipe.batch_size)], number=1)
    return {who: median(each) for who, each in seconds.items()}


def predicting(folder: Path) -> dict[str, float]:
    """The seconds for each image, with 100 masks pasted at COCO's size. Reading so small an image is included."""
    from benchmarks import contenders
    from noisekit.trainers.mmdet import predict
    from noisekit.trainers.mmdet.fast import mask_head

    # A GPU's way of pasting is nearly all arithmetic, which would be taken for the host's. A CPU's is an upper bound.
    mask_head.pasted_together = mask_head.pasted_singly
    split = contenders.generated(folder, images=40, objects=0, size=(640, 480))
    recipe = contenders.recipe_named("paper", narrower=64, image_size=64)
    recipe.model["roi_head"]["mask_head"]["class_agnostic"] = True
    recipe.model["test_cfg"]["rpn"] |= {"nms_pre": 64, "max_per_img": 64}
    recipe.model["test_cfg"]["rcnn"]["score_thr"] = 0
    recipe.model["rpn_head"]["anchor_generator"]["scales"] = [1.2]  # for boxes of about COCO's mean area
    _without_arithmetic()
    model = contenders.noisekit(recipe, "bf16", split).model
    for _ in range(2):
        started = time.process_time()
        detections = predict.predict(model, recipe, split, lambda done: None)
    assert len(detections.rles) == 100 * len(split.images)
    return {"seconds": (time.process_time() - started) / len(split.images)}


if __name__ == "__main__":
    scratch, work, *options = sys.argv[1:]
    works: dict[str, Any] = {"counts": counts, "host": host, "predicting": predicting}
    result = works[work](Path(scratch), *options)
    Path(scratch, "result.json").write_text(json.dumps(result))
