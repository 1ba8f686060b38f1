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
from itertools import islice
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

WIDTH, HEIGHT, OBJECTS, CLASSES = 1333, 800, 128, 11
ON_GPU = device.gpu_count() > 0
WARM_UP, TIMED = (10, 40) if ON_GPU else (1, 1)
IMAGES = 16 if ON_GPU else 2


def run(folder: Path) -> Iterator[Row]:
    def timed(work: str, contender: str, recipe: str, precision: str) -> float:
        python("-m", "benchmarks.training", folder, work, contender, recipe, precision)
        return float((folder / "seconds").read_text())

    has_bf16 = device.native_precision() == "bf16"
    yield Row("device", f"{device.device_name()}, torch {torch.__version__}")
    for recipe, fp32_floor, bf16_floor in (("standard", 1.4, 3), ("paper", None, 2.5)):
        stock = timed("step", "stock", recipe, "fp32")
        yield ratio(
            f"step, {recipe}, fp32", timed("step", "noisekit", recipe, "fp32"), stock, None if ON_GPU else fp32_floor
        )
        if has_bf16:
            ours, autocast = timed("step", "noisekit", recipe, "bf16"), timed("step", "stock", recipe, "bf16")
            yield ratio(f"step, {recipe}, bf16", ours, stock, None if ON_GPU else bf16_floor)
            yield ratio(f"step, {recipe}, bf16, beside stock under autocast", ours, autocast, 2 if ON_GPU else None)
            yield Row(f"training images a second, {recipe}, bf16", f"{2 / ours:8.2f}")
        else:
            yield Row(f"step, {recipe}, bf16, and stock under autocast", "not measured: no native bf16")
    yield Row("step, torchvision's Mask R-CNN, fp32", f"{timed('step', 'torchvision', 'standard', 'fp32'):8.2f} s")
    if not ON_GPU:
        yield Row("training images a second on a GPU", "not measured: no GPU")
    stock = timed("predict", "stock", "standard", "fp32")
    yield ratio("prediction with 100 masks, fp32", timed("predict", "noisekit", "standard", "fp32"), stock, 1.2)
    if has_bf16:
        yield ratio("prediction with 100 masks, bf16", timed("predict", "noisekit", "standard", "bf16"), stock, 2)
    else:
        yield Row("prediction with 100 masks, bf16", "not measured: no native bf16")


def _dataset(folder: Path) -> Split:
    random, objects, pictures = np.random.default_rng(0), [], []
    angles = np.arange(24) * 2 * np.pi / 24
    for image in range(IMAGES):
        ground = PIL.Image.fromarray(random.integers(0, 255, (50, 80, 3), np.uint8)).resize((WIDTH, HEIGHT))
        ground.save(path := folder / f"{image}.jpg")
        pictures.append(PackedImage(path, 0, path.stat().st_size))
        for number in range(OBJECTS):
            radius = np.exp(random.uniform(2.5, 5.3))
            centre = random.uniform(radius, [WIDTH - radius, HEIGHT - radius])
            ring = centre + radius * np.column_stack([np.cos(angles), np.sin(angles)]) * random.uniform(0.7, 1, (24, 1))
            objects.append(
                {"image_id": image, "category_id": number % CLASSES, "segmentation": [ring.ravel().tolist()]}
            )
    images = [{"id": number, "width": WIDTH, "height": HEIGHT} for number in range(IMAGES)]
    classes = [{"id": number, "name": str(number)} for number in range(CLASSES)]
    document = json.dumps({"images": images, "categories": classes, "annotations": objects})
    return Split(parse_coco(document.encode(), "generated").labels, pictures)


def _torchvision_step(where: torch.device) -> Callable[[Any], None]:
    detection, ops = torchvision.models.detection, torchvision.ops
    backbone = detection.backbone_utils.resnet_fpn_backbone(
        backbone_name="resnet50", weights=None, norm_layer=ops.FrozenBatchNorm2d
    )
    weights = safetensors.torch.load(backbones.download("timm/resnet50.a1_in1k"))
    backbone.body.load_state_dict(weights, strict=False)
    network = detection.MaskRCNN(backbone, CLASSES + 1).to(where).train()
    optimizer = torch.optim.SGD([each for each in network.parameters() if each.requires_grad], 1e-6, 0.9)

    def step(batch: Any) -> None:
        targets = [
            {
                "boxes": own.bboxes.tensor.to(where),
                "labels": own.labels.to(where) + 1,
                "masks": own.masks.to_tensor(torch.uint8, where),
            }
            for own in (sample.gt_instances for sample in batch["data_samples"])
        ]
        optimizer.zero_grad()
        losses = network([image.to(where) / 255 for image in batch["inputs"]], targets)
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()

    return step


def _seconds_each(actions: Iterator[object]) -> float:
    clock = time.perf_counter if ON_GPU else time.process_time
    list(islice(actions, WARM_UP))
    started = clock()
    list(islice(actions, TIMED))
    if ON_GPU:
        torch.cuda.synchronize()
    return (clock() - started) / TIMED


def measure(folder: Path, work: str, contender: str, name: str, precision: Any) -> float:
    split, where = _dataset(folder), device.current_device()
    recipe: Recipe = flatten(RecipeOptions(name=name), classes=CLASSES, masks=True, images=100_000)
    torch.set_num_threads(8 if ON_GPU else 1)
    autocast: Any = nullcontext()
    if contender == "noisekit":
        device.prepare(precision, None)
    else:
        model.SUBCLASSES.clear()
        model.TAKE_CONV_CFG.clear()
        autocast, precision = torch.autocast(where.type, torch.bfloat16, enabled=precision == "bf16"), "fp32"
    if contender == "torchvision":
        step = _torchvision_step(where)
    else:
        training = DetectorTraining(
            recipe,
            Task(
                0, precision, split, starting_weights=backbones.download(recipe.backbone) if recipe.backbone else None
            ),
        )
        step = training.learn_from
    with autocast:
        if work == "predict":
            one = replace(split, images=split.images[:1])
            assert (
                len((found := predict(training.model, recipe, one, lambda done: None)).rles) == 100
                and masks.rle_areas(found.rles).any()
            )
            return _seconds_each(iter(lambda: predict(training.model, recipe, one, lambda done: None), None))
        order = batch_order(split.labels.images, 2, 0, 0)
        return _seconds_each(map(step, Samples(split, recipe.train_pipeline, recipe.masks).batches(order, where)))


if __name__ == "__main__":
    Path(sys.argv[1], "seconds").write_text(str(measure(Path(sys.argv[1]), *sys.argv[2:])))
