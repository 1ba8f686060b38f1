"""The few options that a user sets on a recipe, and the full recipe that they flatten to."""

import copy
import math
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from noisekit.errors import InputError, suggestion
from noisekit.trainers.contract import DataShape, TrainerOptions
from noisekit.trainers.extra import require_training_extra
from noisekit.trainers.mmdet import caps
from noisekit.trainers.mmdet.blueprint import Blueprint, Recipe
from noisekit.trainers.mmdet.configs import Config, from_json, merged, nodes, to_json
from noisekit.trainers.mmdet.recipes import RECIPES
from noisekit.trainers.mmdet.trainer import MMDetTrainer

Side = Annotated[int, Field(ge=32, le=8192)]

MAX_WARM_UP_STEPS = 500
SIZE_KEYS = {"scale", "scales", "size", "img_scale", "crop_size"}  # by which a transform sets an image's size
HEADS_WITH_OTHER_CLASSES = ("rpn_head", "semantic_head")  # theirs are not the dataset's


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
        blueprint = RECIPES.get(self.name) or self.config
        if not blueprint:
            raise InputError(f"recipe: {self.name} was not read where the sweep was submitted. Submit it again.")
        return blueprint

    @property
    def detector(self) -> str:
        return self.blueprint.detector

    def notes(self, shape: DataShape) -> list[str]:
        cap = caps.lowest_cap(self.blueprint.model.get("test_cfg"))
        if self.name in RECIPES or cap is None or shape.most_to_find <= cap:
            return self.blueprint.notes
        too_low = (
            f"{self.name} finds at most {cap} objects in an image, and one image has {shape.most_to_find}, which "
            "lowers every AP. Raise max_per_img in its test_cfg."
        )
        return [*self.blueprint.notes, too_low]

    @property
    def starting_weights(self) -> str | None:
        return self.blueprint.backbone

    def for_data(self, shape: DataShape) -> MMDetTrainer:
        recipe = flatten(self, classes=shape.classes, masks=shape.masks, images=shape.images, val=shape.has_val)
        if self.name in RECIPES:  # a user's config runs as it was written
            settings = {
                "train_cfg": caps.widened(recipe.model["train_cfg"], shape.most_to_learn),
                "test_cfg": caps.widened(recipe.model["test_cfg"], shape.most_to_find),
            }
            recipe = recipe.model_copy(update={"model": recipe.model | settings})
        return MMDetTrainer(recipe)


def flatten(options: RecipeOptions, *, classes: int, masks: bool, images: int, val: bool = False) -> Recipe:
    """The recipe for a training set. A schedule of another length keeps its proportions."""
    blueprint = options.blueprint
    batch_size = options.batch_size or blueprint.batch_size
    epoch_steps = math.ceil(images / batch_size)
    written_steps = blueprint.iterations or (blueprint.epochs or 1) * epoch_steps
    if options.iterations:
        steps = options.iterations
    elif options.epochs:
        steps = options.epochs * epoch_steps
    else:
        steps = written_steps

    def step_at(written_epoch: int | None) -> int:
        """Where one of the blueprint's epochs ends, once its schedule is stretched to `steps`."""
        if not written_epoch:
            return steps
        return math.ceil(steps * written_epoch * epoch_steps / written_steps)

    epochs = steps / epoch_steps
    kept_step = options.score_epoch * epoch_steps if options.score_epoch else step_at(blueprint.score_epoch)
    if kept_step > steps:
        raise InputError(f"recipe.score_epoch: training ends at epoch {epochs:.3g}. Set an earlier one.")

    score_every = None
    if val or blueprint.score_epoch:
        score_every = epoch_steps * math.ceil(epochs / blueprint.curve_points)

    if blueprint.drops is None:
        param_scheduler = blueprint.param_scheduler
        schedule_steps = written_steps
    else:
        param_scheduler = _schedule(steps, [step_at(epoch) for epoch in blueprint.drops])
        schedule_steps = steps

    learning_rate = options.learning_rate or _scaled_learning_rate(blueprint, batch_size)
    return Recipe(
        model=_for_dataset(blueprint, classes, masks),
        backbone=blueprint.backbone,
        masks=blueprint.masks if masks else None,
        train_pipeline=_resized(blueprint.train_pipeline, blueprint, options.image_size),
        test_pipeline=_resized(blueprint.test_pipeline, blueprint, options.image_size),
        optim_wrapper=merged(blueprint.optim_wrapper, {"optimizer": {"lr": learning_rate}}),
        param_scheduler=param_scheduler,
        batch_size=batch_size,
        steps=steps,
        kept_step=kept_step,
        score_every=score_every,
        schedule_steps=schedule_steps,
        schedule_epoch=epoch_steps * blueprint.repeats,
    )


def _scaled_learning_rate(blueprint: Blueprint, batch_size: int) -> float:
    scale = batch_size / (blueprint.base_batch_size or batch_size)
    return blueprint.optim_wrapper["optimizer"]["lr"] * scale


def _schedule(steps: int, drops: list[int]) -> list[Config]:
    """A linear warm-up, and then a tenth of the rate at each of `drops`, or a cosine if there are none."""
    warm_up = min(MAX_WARM_UP_STEPS, steps // 10)
    stages: list[Config] = []
    if warm_up > 1:
        stages.append({"type": "LinearLR", "start_factor": 0.001, "end": warm_up})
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
    left_alone = {id(node) for head in HEADS_WITH_OTHER_CLASSES for node in nodes(model.get(head))}
    for node in nodes(model):
        if id(node) not in left_alone:
            _set_classes(node, classes)
    return model


def _set_classes(head: Config, classes: int) -> None:
    for key in ("num_classes", "num_things_classes"):
        if key not in head:
            continue
        weights = head.get("loss_cls", {}).get("class_weight")
        if isinstance(weights, list):
            # Every class gets the first one's weight. Those after the classes, such as the background's, stay.
            head["loss_cls"]["class_weight"] = weights[:1] * classes + weights[head[key] :]
        head[key] = classes


def _resized(pipeline: list[Config], blueprint: Blueprint, size: tuple[int, int] | None) -> list[Config]:
    if size is None:
        return pipeline
    transforms = from_json(pipeline)
    resizes = [transform for transform in transforms if transform["type"] == "Resize"]
    sized = [node for node in nodes(transforms) if node.keys() & SIZE_KEYS]
    if len(resizes) != 1 or sized != resizes:
        raise InputError(f"recipe.image_size: this {blueprint.detector} sets sizes in several places. Edit its config.")
    resizes[0]["scale"] = (max(size), min(size))
    return to_json(transforms)
