"""What the training benchmarks set side by side: noisekit's step and MMDetection's own, on generated images."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import torch
from mmengine.dataset import pseudo_collate
from mmengine.optim import build_optim_wrapper

from noisekit.data.coco import parse_coco
from noisekit.data.image_files import PackedImage, Split
from noisekit.trainers import Precision, device
from noisekit.trainers.contract import Task
from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.configs import from_json, nodes
from noisekit.trainers.mmdet.model import build_stock, load_backbone
from noisekit.trainers.mmdet.options import RecipeOptions, flatten
from noisekit.trainers.mmdet.samples import Samples, batch_order
from noisekit.trainers.mmdet.schedule import Schedule
from noisekit.trainers.mmdet.training import DetectorTraining

WIDTH = 1333
HEIGHT = 800
CLASSES = 11
VERTICES = 24
WIDTHS = ("in_channels", "out_channels", "feat_channels", "conv_out_channels", "fc_out_channels", "num_groups")


class Contender(NamedTuple):
    model: Any
    collate: Callable[..., Any]
    learn_from: Callable[[Any], None]

    def batches(self, recipe: Recipe, split: Split, where: torch.device) -> Iterator[Any]:
        order = batch_order(split.labels.images, recipe.batch_size, seed=0, start=0)
        return Samples(split, recipe.train_pipeline, recipe.masks).batches(order, self.collate, where)


def noisekit(recipe: Recipe, precision: Precision, split: Split, weights: bytes | None = None) -> Contender:
    training = DetectorTraining(recipe, Task(0, precision, split, starting_weights=weights))
    return Contender(training.model, training.forward.collate, training.learn_from)


def stock(recipe: Recipe, precision: Precision, split: Split, weights: bytes | None = None) -> Contender:
    """What mmengine's Runner does in a step, with AmpOptimWrapper's autocast for bf16. It logs each loss."""
    where = device.current_device()
    torch.manual_seed(0)
    model = build_stock(from_json(recipe.model)).to(where).train()
    if weights:
        load_backbone(model, weights)
    config = {"type": "OptimWrapper"} | from_json(recipe.optim_wrapper)
    if not next(model.parameters()).is_cpu:
        config["optimizer"]["foreach"] = True  # torch's own choice on a GPU
    wrapper = build_optim_wrapper(model, config)
    schedule = Schedule(recipe, wrapper)

    def learn_from(batch: Any) -> None:
        with torch.autocast(where.type, torch.bfloat16, enabled=precision == "bf16"):
            losses = model(**model.data_preprocessor(batch, training=True), mode="loss")
        loss, parts = model.parse_losses(losses)
        wrapper.update_params(loss)
        for value in parts.values():
            value.item()
        schedule.advance_to(schedule.clock + 1)

    return Contender(model, pseudo_collate, learn_from)


CONTENDERS = {"noisekit": noisekit, "stock": stock}


def recipe_named(name: str, *, narrower: int = 1, **options: Any) -> Recipe:
    """With `narrower`, the same layers have so many times fewer channels."""
    recipe = flatten(RecipeOptions(name=name, **options), classes=CLASSES, masks=True, images=100_000)
    if narrower == 1:
        return recipe
    model = json.loads(json.dumps(recipe.model))  # so that no two parts share a mapping
    for node in nodes(model):
        for key in node.keys() & WIDTHS:
            node[key] = (np.maximum(1, np.array(node[key]) // narrower)).tolist()
    model["backbone"] |= {"stem_channels": 64 // narrower, "base_channels": 64 // narrower}
    return recipe.model_copy(update={"model": model})


def generated(folder: Path, images: int, objects: int, size: tuple[int, int] = (WIDTH, HEIGHT)) -> Split:
    """Images with so many objects each."""
    random = np.random.default_rng(0)
    annotations = []
    files = []
    for image in range(images):
        path = folder / f"{image}.jpg"
        pixels = random.integers(0, 255, (50, 80, 3), np.uint8)
        PIL.Image.fromarray(pixels).resize(size).save(path)
        files.append(PackedImage(path, 0, path.stat().st_size))
        for number in range(objects):
            annotations.append({"image_id": image, "category_id": number % CLASSES, "segmentation": [_ring(random)]})
    records = [{"id": number, "width": size[0], "height": size[1]} for number in range(images)]
    classes = [{"id": number, "name": str(number)} for number in range(CLASSES)]
    document = json.dumps({"images": records, "categories": classes, "annotations": annotations})
    return Split(parse_coco(document.encode(), "generated").labels, files)


def _ring(random: np.random.Generator) -> list[float]:
    """A rough circle inside the image."""
    angles = np.arange(VERTICES) * 2 * np.pi / VERTICES
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    radius = np.exp(random.uniform(2.5, 5.3))
    centre = random.uniform(radius, [WIDTH - radius, HEIGHT - radius])
    roughness = random.uniform(0.7, 1, (VERTICES, 1))
    return (centre + radius * directions * roughness).ravel().tolist()
