"""The way from options, stored recipes and files to the refiners that there are."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from noisekit import typed_yaml
from noisekit.refine.boxes.recipes import RECIPES, TRUSTED, RefinerOptions, RefinerRecipe, RefineSection
from noisekit.refine.boxes.trainer import BoxRefinerTrainer
from noisekit.refine.contract import Refiner, RefinerTrainer
from noisekit.trainers import Precision
from noisekit.trainers.extra import require_training_extra

__all__ = ["TRUSTED", "RefineSection", "RefinerOptions"]


def trainer_for(options: RefinerOptions, *, images: int, boxes: int) -> RefinerTrainer:
    return BoxRefinerTrainer(options.flatten(images=images, boxes=boxes))


def starting_weights(options: RefinerOptions) -> str:
    return RECIPES[options.recipe].backbone


def stored_trainer(recipe: dict[str, Any]) -> RefinerTrainer:
    return BoxRefinerTrainer(typed_yaml.validate(RefinerRecipe, recipe, "The plan's refiner"))


def load_refiner(data: bytes, where: str, precision: Precision) -> Refiner:
    from noisekit.refine.boxes.refiner import BoxRefiner

    return BoxRefiner.decode(data, where, precision)


def is_refiner(path: Path) -> bool:
    return _holds(path, "card")


def is_checkpoint(path: Path) -> bool:
    return _holds(path, "history/json")


def _holds(path: Path, tensor: str) -> bool:
    require_training_extra()
    import safetensors

    with suppress(safetensors.SafetensorError, OSError), safetensors.safe_open(path, "numpy") as file:
        return tensor in set(file.keys())
    return False
