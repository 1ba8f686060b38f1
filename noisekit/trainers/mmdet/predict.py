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
from noisekit.trainers.mmdet.samples import Samples


def load_model(recipe: Recipe, precision: Precision, weights: bytes) -> Any:
    model = build_model(recipe.model, precision, current_device())
    model.load_state_dict(safetensors.torch.load(weights))
    return model


@torch.no_grad()
def predict(model: Any, recipe: Recipe, split: Split, on_image: Callable[[int], None]) -> Detections:
    """One image at a time, so that no image's padding depends on its neighbours."""
    model.eval()
    blind = Split(split.labels.take(np.zeros(len(split.labels), bool)), split.images)
    order = [[(index, 0)] for index in range(len(split.images))]
    rows: list[Any] = []
    for index, batch in enumerate(Samples(blind, recipe.test_pipeline).batches(order, current_device())):
        found = model.test_step(batch)[0].pred_instances.cpu()
        rles = found.get("masks", [None] * len(found))
        if isinstance(rles, torch.Tensor):
            rles = list(map(masks.encode, rles.numpy()))
        if not (found.bboxes.isfinite().all() and found.scores.isfinite().all()):
            raise DivergedError("Training diverged: the model's predictions are not finite.")
        boxes = from_corners(found.bboxes.double().numpy()).round(3).tolist()
        if "masks" in found and not found.bboxes.any():  # a model of masks alone, such as SOLO
            boxes = masks.rle_boxes(rles).tolist()
        rows += zip([index] * len(boxes), found.labels.tolist(), boxes, found.scores.tolist(), rles, strict=True)
        on_image(index + 1)
    return Detections.from_rows(rows)
