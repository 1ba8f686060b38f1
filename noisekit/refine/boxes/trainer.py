"""The box refiner's recipe, behind the refiners' contract. torch is imported only to train."""

import time
from dataclasses import dataclass
from typing import Any

from noisekit import identity
from noisekit.data.image_files import Split
from noisekit.refine.boxes.recipes import RefinerRecipe
from noisekit.refine.contract import RefinerTrainer
from noisekit.trainers import Precision
from noisekit.trainers.contract import Checkpoints, Control, Pace, Trained


@dataclass(frozen=True)
class BoxRefinerTrainer(RefinerTrainer):
    recipe: RefinerRecipe

    version = 1

    @property
    def stored(self) -> dict[str, Any]:
        return identity.covered(self.recipe)

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def steps(self) -> int:
        return self.recipe.steps

    @property
    def starting_weights(self) -> str:
        return self.recipe.backbone

    @property
    def description(self) -> str:
        return f"{self.name}; {self.steps:,} steps; passes: {self.recipe.passes}"

    def train(
        self, trusted: Split, precision: Precision, starting_weights: bytes, checkpoints: Checkpoints, control: Control
    ) -> Trained:
        from noisekit.refine.boxes.training import RefinerTraining
        from noisekit.trainers import loop

        return loop.run(RefinerTraining(self.recipe, trusted, precision, starting_weights), checkpoints, control)

    def rehearse(self, trusted: Split, precision: Precision, starting_weights: bytes) -> Pace:
        from noisekit.refine.boxes.training import RefinerTraining

        began_at = time.perf_counter()
        return RefinerTraining(self.recipe, trusted, precision, starting_weights).rehearse(began_at)
