"""Training steps and prediction at 800 × 1333, beside stock MMDetection and torchvision.

Each contender runs in a process of its own, on the GPU if there is one and else on one CPU thread. The images
hold enough objects to give every step its full load of mask RoIs. Reading images is part of a step.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import safetensors.torch
import torch
import torchvision

from benchmarks.measure import Row, python, ratio
from noisekit.data import masks
from noisekit.data.coco import parse_coco
from noisekit.data.image_files import PackedImage, Split
from noisekit.trainers import backbones, device
from noisekit.trainers.contract import Task
from noisekit.trainers.mmdet import model
from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.options import RecipeOptions, flatten
from noisekit.trainers.mmdet.predict import predict
from noisekit.trainers.mmdet.samples import Samples, batch_order
from noisekit.trainers.mmdet.training import DetectorTraining

WIDTH = 1333
HEIGHT = 800
OBJECTS = 128  # in each image
CLASSES = 11
VERTICES = 24
BATCH_SIZE = 2
ON_GPU = device.gpu_count() > 0
WARM_UP = 10 if ON_GPU else 1
TIMED = 40 if ON_GPU else 1
IMAGES = 16 if ON_GPU else 2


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
    python("-m", "benchmarks.training", folder, work, contender, recipe, precision)
    return float((folder / "seconds").read_text())


def _dataset(folder: Path) -> Split:
    random = np.random.default_rng(0)
    objects = []
    files = []
    for image in range(IMAGES):
        path = folder / f"{image}.jpg"
        pixels = random.integers(0, 255, (50, 80, 3), np.uint8)
        PIL.Image.fromarray(pixels).resize((WIDTH, HEIGHT)).save(path)
        files.append(PackedImage(path, 0, path.stat().st_size))
        for number in range(OBJECTS):
            objects.append({"image_id": image, "category_id": number % CLASSES, "segmentation": [_ring(random)]})
    images = [{"id": number, "width": WIDTH, "height": HEIGHT} for number in range(IMAGES)]
    classes = [{"id": number, "name": str(number)} for number in range(CLASSES)]
    document = json.dumps({"images": images, "categories": classes, "annotations": objects})
    return Split(parse_coco(document.encode(), "generated").labels, files)


def _ring(random: np.random.Generator) -> list[float]:
    """A rough circle inside the image."""
    angles = np.arange(VERTICES) * 2 * np.pi / VERTICES
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    radius = np.exp(random.uniform(2.5, 5.3))
    centre = random.uniform(radius, [WIDTH - radius, HEIGHT - radius])
    roughness = random.uniform(0.7, 1, (VERTICES, 1))
    return (centre + radius * directions * roughness).ravel().tolist()


def _torchvision_step(where: torch.device) -> Callable[[Any], None]:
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

    return step


def _seconds_each(action: Callable[[], object]) -> float:
    clock = time.perf_counter if ON_GPU else time.process_time
    for _ in range(WARM_UP):
        action()
    started = clock()
    for _ in range(TIMED):
        action()
    if ON_GPU:
        torch.cuda.synchronize()
    return (clock() - started) / TIMED


def _step_seconds(step: Callable[[Any], None], recipe: Recipe, split: Split) -> float:
    order = batch_order(split.labels.images, BATCH_SIZE, seed=0, start=0)
    batches = Samples(split, recipe.train_pipeline, recipe.masks).batches(order, device.current_device())
    return _seconds_each(lambda: step(next(batches)))


def _prediction_seconds(detector: Any, recipe: Recipe, split: Split) -> float:
    one_image = replace(split, images=split.images[:1])
    rles = predict(detector, recipe, one_image, lambda done: None).rles
    assert len(rles) == 100 and masks.rle_areas(rles).any()
    return _seconds_each(lambda: predict(detector, recipe, one_image, lambda done: None))


def measure(folder: Path, work: str, contender: str, name: str, precision: Any) -> float:
    split = _dataset(folder)
    where = device.current_device()
    recipe = flatten(RecipeOptions(name=name), classes=CLASSES, masks=True, images=100_000)
    torch.set_num_threads(8 if ON_GPU else 1)
    autocast: Any = nullcontext()
    if contender == "noisekit":
        device.prepare(precision, None)
    else:
        model.SUBCLASSES.clear()
        model.TAKE_CONV_CFG.clear()
        # The peers' bf16 is plain autocast, around a model in fp32.
        autocast = torch.autocast(where.type, torch.bfloat16, enabled=precision == "bf16")
        precision = "fp32"

    if contender == "torchvision":
        step = _torchvision_step(where)
        with autocast:
            return _step_seconds(step, recipe, split)
    weights = backbones.download(recipe.backbone) if recipe.backbone else None
    training = DetectorTraining(recipe, Task(0, precision, split, starting_weights=weights))
    with autocast:
        if work == "predict":
            return _prediction_seconds(training.model, recipe, split)
        return _step_seconds(training.learn_from, recipe, split)


if __name__ == "__main__":
    measured = measure(Path(sys.argv[1]), *sys.argv[2:])
    Path(sys.argv[1], "seconds").write_text(str(measured))
