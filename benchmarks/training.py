"""Training steps and prediction at 800 × 1333, beside stock MMDetection and torchvision.

Each contender runs in a process of its own, on the GPU if there is one and else on one CPU thread. The images
hold enough objects to give every step its full load of mask RoIs. Reading images is part of a step.
"""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torchvision
from mmengine.dataset import pseudo_collate

from benchmarks import contenders
from benchmarks.contenders import CLASSES, Contender
from benchmarks.measure import Row, python, ratio
from noisekit.data import masks
from noisekit.data.image_files import Split
from noisekit.trainers import backbones, device
from noisekit.trainers.mmdet import predict
from noisekit.trainers.mmdet.blueprint import Recipe

OBJECTS = 128  # in each image
BATCH_SIZE = 2
RUNS_TOGETHER = 3
ON_GPU = device.gpu_count() > 0
WARM_UP = 10 if ON_GPU else 1
TIMED = 300 if ON_GPU else 1
IMAGES = 16 if ON_GPU else 2
PREDICTED = 200 if ON_GPU else 1
CLOCK = time.perf_counter if ON_GPU else time.process_time


def run(folder: Path) -> Iterator[Row]:
    yield Row("device", f"{device.device_name()}, torch {torch.__version__}")
    yield from _step_rows(folder, "standard", fp32_floor=1.4, bf16_floor=3)
    yield from _step_rows(folder, "paper", fp32_floor=None, bf16_floor=2.5)
    seconds = _timed(folder, "step", "torchvision", "standard", "fp32")
    yield Row("step, torchvision's Mask R-CNN, fp32", f"{seconds:8.2f} s")
    if not ON_GPU:
        yield Row("training images a second on a GPU", "not measured: no GPU")
    yield from _prediction_rows(folder)


def _step_rows(folder: Path, recipe: str, fp32_floor: float | None, bf16_floor: float) -> Iterator[Row]:
    """The floors hold on a CPU."""
    stock = _timed(folder, "step", "stock", recipe, "fp32")
    ours = _timed(folder, "step", "noisekit", recipe, "fp32")
    yield ratio(f"step, {recipe}, fp32", ours, stock, None if ON_GPU else fp32_floor)
    if device.native_precision() != "bf16":
        yield Row(f"step, {recipe}, bf16, and stock under autocast", "not measured: no native bf16")
        return
    ours = _timed(folder, "step", "noisekit", recipe, "bf16")
    autocast = _timed(folder, "step", "stock", recipe, "bf16")
    yield ratio(f"step, {recipe}, bf16", ours, stock, None if ON_GPU else bf16_floor)
    yield ratio(f"step, {recipe}, bf16, beside stock under autocast", ours, autocast, 2 if ON_GPU else None)
    yield Row(f"training images a second, {recipe}, bf16", f"{BATCH_SIZE / ours:8.2f}")
    if ON_GPU:
        work = f"step, {recipe}, bf16, {RUNS_TOGETHER} runs on the GPU, beside one of stock"
        yield ratio(work, _timed_together(folder, recipe), autocast, 3)


def _timed_together(folder: Path, recipe: str) -> float:
    """The seconds between two steps of any run."""
    folders = [folder / f"{recipe}-{number}" for number in range(RUNS_TOGETHER)]
    with ThreadPoolExecutor(RUNS_TOGETHER) as pool:
        seconds = list(pool.map(lambda own: _timed(own, "step", "noisekit", recipe, "bf16"), folders))
    return max(seconds) / RUNS_TOGETHER


def _prediction_rows(folder: Path) -> Iterator[Row]:
    stock = _timed(folder, "predict", "stock", "standard", "fp32")
    ours = _timed(folder, "predict", "noisekit", "standard", "fp32")
    yield ratio("prediction with 100 masks, fp32", ours, stock, 1.2)
    if device.native_precision() != "bf16":
        yield Row("prediction with 100 masks, bf16", "not measured: no native bf16")
        return
    ours = _timed(folder, "predict", "noisekit", "standard", "bf16")
    yield ratio("prediction with 100 masks, bf16", ours, stock, 2)


def _timed(folder: Path, work: str, contender: str, recipe: str, precision: str) -> float:
    """`measure`, in a process of its own."""
    folder.mkdir(exist_ok=True)
    python("-m", "benchmarks.training", folder, work, contender, recipe, precision)
    return float((folder / "seconds").read_text())


def _torchvision(where: torch.device) -> Contender:
    detection = torchvision.models.detection
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=torchvision.ops.FrozenBatchNorm2d
    )
    weights = safetensors.torch.load(backbones.download("timm/resnet50.a1_in1k"))
    backbone.body.load_state_dict(weights, strict=False)
    network = detection.MaskRCNN(backbone, CLASSES + 1).to(where).train()
    learnt = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(learnt, lr=1e-6, momentum=0.9)

    def target(truth: Any) -> dict[str, torch.Tensor]:
        return {
            "boxes": truth.bboxes.tensor.to(where),
            "labels": truth.labels.to(where) + 1,
            "masks": truth.masks.to_tensor(torch.uint8, where),
        }

    def step(batch: Any) -> None:
        targets = [target(sample.gt_instances) for sample in batch["data_samples"]]
        optimizer.zero_grad()
        losses = network([image.to(where) / 255 for image in batch["inputs"]], targets)
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()

    return Contender(network, pseudo_collate, step)


def _seconds_each(action: Callable[[], object]) -> float:
    for _ in range(WARM_UP):
        action()
    started = CLOCK()
    for _ in range(TIMED):
        action()
    if ON_GPU:
        torch.cuda.synchronize()
    return (CLOCK() - started) / TIMED


def _prediction_seconds(detector: Any, recipe: Recipe, split: Split) -> float:
    """For each image. A GPU's loaders start once for all of them."""
    started = CLOCK()
    rles = predict.predict(detector, recipe, split, lambda done: None).rles
    seconds = CLOCK() - started
    assert len(rles) == 100 * len(split.images) and masks.rle_areas(rles).any()
    return seconds / len(split.images)


def measure(folder: Path, work: str, who: str, name: str, precision: Any) -> float:
    split = contenders.generated(folder, IMAGES if work == "step" else PREDICTED, OBJECTS)
    where = device.current_device()
    recipe = contenders.recipe_named(name)
    torch.set_num_threads(8 if ON_GPU else 1)
    if who == "noisekit":
        device.prepare(precision, torch.get_num_threads())
    else:
        predict.MOST_IN_A_BATCH = 1  # as in MMDetection's configs
    if who == "torchvision":
        contender = _torchvision(where)
    else:
        weights = backbones.download(recipe.backbone) if recipe.backbone else None
        contender = contenders.CONTENDERS[who](recipe, precision, split, weights)

    if work == "predict":
        return min(_prediction_seconds(contender.model, recipe, split) for _ in range(2))
    batches = contender.batches(recipe, split, where)
    return _seconds_each(lambda: contender.learn_from(next(batches)))


if __name__ == "__main__":
    measured = measure(Path(sys.argv[1]), *sys.argv[2:])
    Path(sys.argv[1], "seconds").write_text(str(measured))
