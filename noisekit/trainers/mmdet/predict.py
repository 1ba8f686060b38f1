"""A model's detections on a set of images."""

from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors.torch
import torch

from noisekit.data import masks
from noisekit.data.annotations import from_corners
from noisekit.data.detections import Detections
from noisekit.data.image_files import Split
from noisekit.errors import DivergedError
from noisekit.trainers import Precision
from noisekit.trainers.device import current_device
from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.model import build_model
from noisekit.trainers.mmdet.samples import Samples, Ticket


def load_model(recipe: Recipe, precision: Precision, weights: bytes) -> Any:
    model = build_model(recipe.model, precision, current_device())
    model.load_state_dict(safetensors.torch.load(weights))
    return model


@torch.no_grad()
def predict(model: Any, recipe: Recipe, split: Split, on_image: Callable[[int], None]) -> Detections:
    """One image at a time, so that no image's padding depends on its neighbours."""
    model.eval()
    unlabelled = Split(split.labels.take(np.zeros(len(split.labels), bool)), split.images)
    order = [[Ticket(image, seed=0)] for image in range(len(split.images))]
    batches = Samples(unlabelled, recipe.test_pipeline).batches(order, current_device())
    rows: list[Any] = []
    for image, batch in enumerate(batches):
        instances = model.test_step(batch)[0].pred_instances.cpu()
        rows += _detection_rows(image, instances)
        on_image(image + 1)
    return Detections.from_rows(rows)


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
