"""How a model gets from samples to losses: by the batched step if that covers it, and else as MMDetection does."""

from collections.abc import Callable
from typing import Any, Protocol

from mmengine.dataset import pseudo_collate
from torch import Tensor

from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.fast.rcnn.rpn_head import BatchedRPNHead
from noisekit.trainers.mmdet.fast.rcnn.step import BatchedStep


class Step(Protocol):
    @property
    def collate(self) -> Callable[[list[Any]], Any]:
        """Makes a batch of samples, in a loader."""

    def losses(self, batch: Any) -> dict[str, Tensor]:
        """Scalars, whose sum is what the model learns from."""


class StockStep:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.collate = pseudo_collate

    def losses(self, batch: Any) -> dict[str, Tensor]:
        inputs = self.model.data_preprocessor(batch, training=True)
        _, parts = self.model.parse_losses(self.model(**inputs, mode="loss"))
        return {name: value for name, value in parts.items() if "loss" in name and name != "loss"}


def step_for(model: Any, recipe: Recipe) -> Step:
    is_covered = isinstance(getattr(model, "rpn_head", None), BatchedRPNHead)
    return BatchedStep(model) if is_covered and recipe.masks != "bitmaps" else StockStep(model)
