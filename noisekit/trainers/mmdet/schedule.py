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
        # Resuming does just what this warns of.
        warnings.filterwarnings("ignore", r"Detected call of `scheduler.step\(\)` before")
        self.recipe = recipe
        self.clock = 0
        self.stages = []
        for stage in from_json(recipe.param_scheduler):
            steps_a_unit = recipe.schedule_epoch if stage.get("by_epoch", True) else 1
            defaults = {
                "end": max(1, recipe.schedule_steps // steps_a_unit),
                "epoch_length": recipe.schedule_epoch,
                "optimizer": optimizer,
            }
            self.stages.append(PARAM_SCHEDULERS.build(stage, default_args=defaults))

    def advance_to(self, step: int) -> None:
        target = step * self.recipe.schedule_steps // self.recipe.steps
        while self.clock < target:
            self.clock += 1
            ends_epoch = self.clock % self.recipe.schedule_epoch == 0
            for stage in self.stages:
                if ends_epoch or not stage.by_epoch:
                    stage.step()
