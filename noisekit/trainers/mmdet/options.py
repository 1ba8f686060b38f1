"""The few options that a user sets on a recipe, and the full recipe that they flatten to."""

import copy
import math
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from noisekit.errors import InputError, suggestion
from noisekit.trainers.contract import DataShape, TrainerOptions
from noisekit.trainers.extra import require_training_extra
from noisekit.trainers.mmdet.blueprint import Blueprint, Recipe
from noisekit.trainers.mmdet.configs import Config, from_json, merged, nodes, to_json
from noisekit.trainers.mmdet.recipes import RECIPES
from noisekit.trainers.mmdet.trainer import MMDetTrainer

Side = Annotated[int, Field(ge=32, le=8192)]


class RecipeOptions(TrainerOptions):
    """The `recipe` of a sweep file. What is not set comes from the named recipe, or from the config."""

    image_size: tuple[Side, Side] | None = None
    epochs: PositiveInt | None = None
    iterations: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    score_epoch: PositiveInt | None = None
    config: Blueprint | None = None  # filled in from the file that `name` gives, where that file is

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @field_validator("image_size", mode="before")
    @classmethod
    def _from_longest_side(cls, value: Any) -> Any:
        return (value, value) if isinstance(value, str | int) else value

    @field_validator("name")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in RECIPES and not name.endswith(".py"):
            raise ValueError(f"There is no recipe {name!r}. {suggestion(name, RECIPES)} A config's name ends in .py.")
        return name

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs and self.iterations:
            raise ValueError("Set `epochs` or `iterations`, not both.")
        return self

    def with_files_read(self) -> Self:
        """This runs the config file, so it is done only for a sweep file on this machine, never for a stored one."""
        if self.name in RECIPES:
            return self
        require_training_extra()
        from noisekit.trainers.mmdet.user_config import read_config

        return self.model_copy(update={"name": PurePath(self.name).name, "config": read_config(self.name)})

    @property
    def blueprint(self) -> Blueprint:
        if not (blueprint := RECIPES.get(self.name) or self.config):
            raise InputError(f"recipe: {self.name} was not read where the sweep was submitted. Submit it again.")
        return blueprint

    @property
    def detector(self) -> str:
        return self.blueprint.detector

    @property
    def notes(self) -> list[str]:
        return self.blueprint.notes

    @property
    def starting_weights(self) -> str | None:
        return self.blueprint.backbone

    def for_data(self, shape: DataShape) -> MMDetTrainer:
        recipe = flatten(self, classes=shape.classes, masks=shape.masks, images=shape.images, val=shape.has_val)
        return MMDetTrainer(recipe)


def flatten(options: RecipeOptions, *, classes: int, masks: bool, images: int, val: bool = False) -> Recipe:
    """The recipe for a training set. A schedule of another length keeps its proportions."""
    blueprint = options.blueprint
    batch_size = options.batch_size or blueprint.batch_size
    epoch = math.ceil(images / batch_size)
    own_steps = blueprint.iterations or (blueprint.epochs or 1) * epoch
    steps = options.iterations or (options.epochs or 0) * epoch or own_steps

    def step_at(own_epoch: int | None) -> int:
        return math.ceil(steps * own_epoch * epoch / own_steps) if own_epoch else steps

    kept_step = (options.score_epoch or 0) * epoch or step_at(blueprint.score_epoch)
    if kept_step > steps:
        raise InputError(f"recipe.score_epoch: training ends at epoch {steps / epoch:.3g}. Set an earlier one.")
    scale = batch_size / (blueprint.base_batch_size or batch_size)
    rate = options.learning_rate or blueprint.optim_wrapper["optimizer"]["lr"] * scale
    has_curves = val or blueprint.score_epoch
    return Recipe(
        model=_for_dataset(blueprint, classes, masks),
        backbone=blueprint.backbone,
        masks=blueprint.masks if masks else None,
        train_pipeline=_resized(blueprint.train_pipeline, blueprint, options.image_size),
        test_pipeline=_resized(blueprint.test_pipeline, blueprint, options.image_size),
        optim_wrapper=merged(blueprint.optim_wrapper, {"optimizer": {"lr": rate}}),
        param_scheduler=blueprint.param_scheduler
        if blueprint.drops is None
        else _schedule(steps, list(map(step_at, blueprint.drops))),
        batch_size=batch_size,
        steps=steps,
        kept_step=kept_step,
        score_every=epoch * math.ceil(steps / epoch / blueprint.curve_points) if has_curves else None,
        schedule_steps=own_steps if blueprint.drops is None else steps,
        schedule_epoch=epoch * blueprint.repeats,
    )


def _schedule(steps: int, drops: list[int]) -> list[Config]:
    warm_up = min(500, steps // 10)
    stages: list[Config] = [{"type": "LinearLR", "start_factor": 0.001, "end": warm_up}] if warm_up > 1 else []
    if drops:
        stages.append({"type": "MultiStepLR", "milestones": drops, "gamma": 0.1})
    else:
        stages.append({"type": "CosineAnnealingLR", "begin": warm_up, "end": steps, "eta_min": 0.0})
    return [stage | {"by_epoch": False} for stage in stages]


def _for_dataset(blueprint: Blueprint, classes: int, masks: bool) -> Config:
    model = copy.deepcopy(blueprint.model)
    if blueprint.masks and not masks:
        if model["type"] not in ("MaskRCNN", "CascadeRCNN"):
            raise InputError(f"recipe: {model['type']} learns masks, and the training labels have none.")
        model["roi_head"] = {key: value for key, value in model["roi_head"].items() if not key.startswith("mask_")}
    # Proposals and semantic heads have classes of their own.
    own = [id(node) for key in ("rpn_head", "semantic_head") for node in nodes(model.get(key))]
    for node in nodes(model):
        for key in ("num_classes", "num_things_classes"):
            if key in node and id(node) not in own:
                if isinstance(weights := node.get("loss_cls", {}).get("class_weight"), list):
                    node["loss_cls"]["class_weight"] = weights[:1] * classes + weights[node[key] :]
                node[key] = classes
    return model


def _resized(pipeline: list[Config], blueprint: Blueprint, size: tuple[int, int] | None) -> list[Config]:
    if size is None:
        return pipeline
    steps = from_json(pipeline)
    resizes = [step for step in steps if step["type"] == "Resize"]
    sized = [node for node in nodes(steps) if node.keys() & {"scale", "scales", "size", "img_scale", "crop_size"}]
    if len(resizes) != 1 or sized != resizes:
        raise InputError(f"recipe.image_size: this {blueprint.detector} sets sizes in several places. Edit its config.")
    resizes[0]["scale"] = max(size), min(size)
    return to_json(steps)
