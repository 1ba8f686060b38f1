"""An MMDetection recipe, behind the trainers' contract. torch is imported only to train or to predict."""

import importlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from noisekit import identity, typed_yaml
from noisekit.data.detections import Detections
from noisekit.data.image_files import Split
from noisekit.progress import Progress
from noisekit.trainers import Precision
from noisekit.trainers.contract import Checkpoints, Control, Outline, Pace, Task, Trained, Trainer
from noisekit.trainers.mmdet.blueprint import FULL_SIZE, Recipe

BYTES_A_PROCESS = 1.5e9
BYTES_A_PIXEL = 3000  # of a batch, in fp32
PARTS_IN_WORDS = {
    "model": "model",
    "test_pipeline": "image size",
    "batch_size": "batch size",
    "optim_wrapper": "optimizer",
    "steps": "length",
    "kept_step": "scored epoch",
}


@dataclass(frozen=True)
class MMDetTrainer(Trainer):
    recipe: Recipe

    name = "mmdet"
    version = 2

    @classmethod
    def from_stored(cls, recipe: dict[str, Any]) -> Self:
        return cls(typed_yaml.validate(Recipe, recipe, "The plan's recipe"))

    @property
    def stored(self) -> dict[str, Any]:
        return identity.covered(self.recipe)

    @property
    def outline(self) -> Outline:
        recipe = self.recipe
        optimizer = recipe.optim_wrapper["optimizer"]
        batch_pixels = recipe.batch_size * math.prod(recipe.image_size or FULL_SIZE)
        return Outline(
            steps=recipe.steps,
            kept_step=recipe.kept_step,
            batch_size=recipe.batch_size,
            image_size=recipe.image_size,
            learns_masks=recipe.masks is not None,
            starting_weights=recipe.backbone,
            optimizer=f"{optimizer['type']} at {optimizer['lr']:g}",
            memory_bytes=BYTES_A_PROCESS + BYTES_A_PIXEL * batch_pixels,
        )

    def differences(self, other: Trainer) -> list[str]:
        ours = self.stored
        theirs = other.stored
        return [words for part, words in PARTS_IN_WORDS.items() if ours[part] != theirs.get(part)]

    def train(self, task: Task, checkpoints: Checkpoints, control: Control) -> Trained:
        from noisekit.trainers import loop
        from noisekit.trainers.mmdet.training import DetectorTraining

        return loop.run(DetectorTraining(self.recipe, task), checkpoints, control)

    def predict(self, model: bytes, precision: Precision, split: Split, progress: Progress) -> Detections:
        from noisekit.trainers.mmdet.predict import load_model, predict

        detector = load_model(self.recipe, precision, model)
        return predict(detector, self.recipe, split, lambda done: progress.update("predict", done, len(split.images)))

    def load(self) -> None:
        importlib.import_module("noisekit.trainers.mmdet.rehearsal")

    def rehearse(self, task: Task, test: Split) -> Pace:
        from noisekit.trainers.mmdet.rehearsal import rehearse

        return rehearse(self.recipe, task, test)

    def export(self, model: bytes, classes: Sequence[str]) -> dict[str, bytes]:
        from noisekit.trainers.mmdet.export import export

        return export(self.recipe, model, classes)
