"""The trainers that there are. A new one adds its options to RecipeSection, and its class to TRAINERS."""

from typing import Any

from noisekit.errors import InputError
from noisekit.trainers.contract import Trainer
from noisekit.trainers.mmdet.options import RecipeOptions
from noisekit.trainers.mmdet.trainer import MMDetTrainer

RecipeSection = RecipeOptions  # what a sweep file's `recipe` may be

TRAINERS: dict[str, type[Trainer]] = {MMDetTrainer.name: MMDetTrainer}
DEFAULT_TRAINER = MMDetTrainer.name


def trainer_named(name: str) -> type[Trainer]:
    if name not in TRAINERS:
        raise InputError(f"The plan asks for the trainer {name!r}, which this noisekit lacks. Upgrade noisekit.")
    return TRAINERS[name]


def stored_trainer(name: str, recipe: dict[str, Any]) -> Trainer:
    return trainer_named(name).from_stored(recipe)
