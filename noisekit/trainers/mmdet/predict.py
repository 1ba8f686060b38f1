"""A model's detections on a set of images."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np
import safetensors.torch
import torch
from mmengine.dataset import pseudo_collate

from noisekit.data import masks
from noisekit.data.annotations import from_corners
from noisekit.data.detections import Detections
from noisekit.data.image_files import Split
from noisekit.errors import DivergedError
from noisekit.trainers import Precision
from noisekit.trainers.device import current_device
from noisekit.trainers.memory import with_room
from noisekit.trainers.mmdet.blueprint import FULL_SIZE, Recipe
from noisekit.trainers.mmdet.model import build_model
from noisekit.trainers.mmdet.samples import Samples, Ticket

MOST_IN_A_BATCH = 8
IMAGES_A_TRAINING_IMAGE = 4  # that fit in the same memory, without gradients
CPU_PIXELS = 2**18  # a CPU gains nothing from a larger batch


def load_model(recipe: Recipe, precision: Precision, weights: bytes) -> Any:
    model = build_model(recipe.model, precision, current_device())
    model.load_state_dict(safetensors.torch.load(weights))
    return model


@torch.no_grad()
def predict(model: Any, recipe: Recipe, split: Split, on_image: Callable[[int], None]) -> Detections:
    """`on_image` is told how many are done."""
    model.eval()
    device = current_device()
    unlabelled = Split(split.labels.take(np.zeros(len(split.labels), bool)), split.images)
    sizes = [(info.width, info.height) for info in split.labels.images]
    by_shape = sorted(range(len(sizes)), key=lambda image: (sizes[image][0] / sizes[image][1], sizes[image]))
    order = [[Ticket(image, seed=0)] for image in by_shape]
    samples = Samples(unlabelled, recipe.test_pipeline).batches(order, itemgetter(0), device)

    rows_by_image: dict[int, list[Any]] = {}
    for batch in _batches_of_one_shape(samples, model.data_preprocessor, _batch_size(recipe, device)):
        for result in _results(model, batch):
            image = by_shape[len(rows_by_image)]
            rows_by_image[image] = _detection_rows(image, result.pred_instances.cpu())
            on_image(len(rows_by_image))
    return Detections.from_rows([row for image in sorted(rows_by_image) for row in rows_by_image[image]])


def _results(model: Any, batch: list[Any]) -> list[Any]:
    """One image at a time if the GPU cannot take them together, as with many classes and many detections."""
    if len(batch) > 1:
        with suppress(torch.OutOfMemoryError):
            return model.test_step(pseudo_collate(batch))
    return [with_room(partial(model.test_step, pseudo_collate([sample])))[0] for sample in batch]


def _batch_size(recipe: Recipe, device: torch.device) -> int:
    if device.type == "cuda":
        return min(MOST_IN_A_BATCH, IMAGES_A_TRAINING_IMAGE * recipe.batch_size)
    return min(MOST_IN_A_BATCH, max(1, CPU_PIXELS // math.prod(recipe.image_size or FULL_SIZE)))


def _batches_of_one_shape(samples: Iterable[Any], preprocessor: Any, size: int) -> Iterator[list[Any]]:
    """Padding changes what a model sees near the edge. So each image is padded just as it would be alone."""
    divisor = getattr(preprocessor, "pad_size_divisor", 1)

    def padded_shape(sample: Any) -> list[int]:
        return [math.ceil(side / divisor) for side in sample["inputs"].shape[1:]]

    for _, alike in groupby(samples, padded_shape):
        while batch := list(islice(alike, size)):
            yield batch


def _detection_rows(image: int, instances: Any) -> list[Any]:
    """MMDetection's predictions for one image, as `Detections.from_rows` takes them."""
    rles = instances.get("masks", [None] * len(instances))
    if isinstance(rles, torch.Tensor):
        rles = [masks.encode(bitmap) for bitmap in rles.numpy()]
    if not (instances.bboxes.isfinite().all() and instances.scores.isfinite().all()):
        raise DivergedError("Training diverged: the model's predictions are not finite.")
    if "masks" in instances and not instances.bboxes.any():  # a model of masks alone, such as SOLO
        boxes = masks.rle_boxes(rles).tolist()
    else:
        boxes = from_corners(instances.bboxes.double().numpy()).round(3).tolist()
    images = [image] * len(boxes)
    return list(zip(images, instances.labels.tolist(), boxes, instances.scores.tolist(), rles, strict=True))
