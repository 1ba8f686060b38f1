"""The learning rate, by step."""

import warnings
from typing import Any

from mmdet.registry import PARAM_SCHEDULERS

from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.configs import from_json


class Schedule:
    """mmengine's schedulers, on a clock that runs through their whole length in the recipe's steps.

    They have no state but that clock, so a resumed run winds them forward.
    """

    def __init__(self, recipe: Recipe, optimizer: Any) -> None:
        warnings.filterwarnings(
            "ignore", r"Detected call of `scheduler.step\(\)` before"
        )  # which is what resuming does
        self.recipe, self.clock, self.stages = recipe, 0, []
        for stage in from_json(recipe.param_scheduler):
            unit = recipe.schedule_epoch if stage.get("by_epoch", True) else 1
            defaults = {"end": max(1, recipe.schedule_steps // unit), "epoch_length": recipe.schedule_epoch}
            self.stages.append(PARAM_SCHEDULERS.build(stage, default_args=defaults | {"optimizer": optimizer}))

    def advance_to(self, step: int) -> None:
        while self.clock < step * self.recipe.schedule_steps // self.recipe.steps:
            self.clock += 1
            for stage in self.stages:
                if not stage.by_epoch or self.clock % self.recipe.schedule_epoch == 0:
                    stage.step()
