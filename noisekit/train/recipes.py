"""Recipes: the few options that a user sets, and the full description that they flatten to."""

import copy
import math
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator, model_validator

from noisekit.errors import InputError, suggestion
from noisekit.train import architectures, require_training_extra
from noisekit.train.configs import Config, from_json, merged, nodes, require_inert, to_json

Side = Annotated[int, Field(ge=32, le=8192)]
MaskForm = Literal["polygons", "bitmaps"]


class _Parts(BaseModel):
    """Configs are MMDetection's, in the form of `configs.to_json`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Config
    backbone: str | None  # names the starting weights; see `backbones`
    masks: MaskForm | None  # how the model takes them, if it does
    train_pipeline: list[Config]
    test_pipeline: list[Config]
    optim_wrapper: Config
    param_scheduler: list[Config]
    batch_size: int

    @model_validator(mode="after")
    def _inert(self) -> Self:
        require_inert([self.model, self.train_pipeline, self.test_pipeline, self.optim_wrapper, self.param_scheduler])
        return self

    @property
    def image_size(self) -> tuple[int, int] | None:
        """The limits on a test image's longer and shorter side."""
        scales = (
            node["scale"] for node in nodes(from_json(self.test_pipeline)) if isinstance(node.get("scale"), tuple)
        )
        return next(((max(scale), min(scale)) for scale in scales), None)


class Blueprint(_Parts):
    """A named recipe or a user's config, before it meets a dataset."""

    detector: str
    base_batch_size: int | None = None  # the learning rate is for this batch, and scales with it
    epochs: int | None = None
    iterations: int | None = None
    repeats: int = 1  # passes over the data in one of the schedule's epochs
    drops: tuple[int, ...] | None = (
        None  # in place of `param_scheduler`: epochs that divide the rate by 10, or a cosine
    )
    score_epoch: int | None = None
    curve_points: int = 12  # at most, on the curves of AP by epoch
    notes: list[str] = []


class Recipe(_Parts):
    """All that decides a training but its data and seed. Time is in steps."""

    steps: int
    kept_step: int  # the weights after this step are the result
    score_every: int | None  # steps between scores on train and validation labels
    schedule_steps: int  # the length that `param_scheduler` was written for; it is stretched to `steps`
    schedule_epoch: int  # steps in one of its epochs


def _named(model: Config, size: tuple[int, int], **others: Any) -> Blueprint:
    resize, pack = {"type": "Resize", "scale": size, "keep_ratio": True}, {"type": "PackDetInputs"}
    pipelines = {"train_pipeline": [resize, {"type": "RandomFlip", "prob": 0.5}, pack], "test_pipeline": [resize, pack]}
    masks: MaskForm | None = "polygons" if "mask_head" in model["roi_head"] else None
    return Blueprint(model=model, masks=masks, param_scheduler=[], **to_json(pipelines), **others)


_SGD = {"type": "SGD", "lr": 0.02, "momentum": 0.9, "weight_decay": 1e-4}

_TINY: dict[str, Any] = {
    "size": (160, 160),
    "backbone": "timm/resnet18.a1_in1k",
    "batch_size": 4,
    "optim_wrapper": {
        "optimizer": {"type": "AdamW", "lr": 2e-3, "weight_decay": 0.05, "fused": True},
        "paramwise_cfg": {"custom_keys": {"backbone": {"lr_mult": 0.3}}},
    },
    "iterations": 300,
    "drops": (),
    "curve_points": 4,
}

RECIPES = {
    "tiny": _named(architectures.mask_rcnn_r18(), detector="narrow Mask R-CNN, ResNet-18 from ImageNet", **_TINY),
    "standard": _named(
        architectures.mask_rcnn_r50(),
        (1333, 800),
        detector="Mask R-CNN R50-FPN from ImageNet",
        backbone="timm/resnet50.a1_in1k",
        batch_size=2,
        base_batch_size=16,
        optim_wrapper={"optimizer": _SGD},
        epochs=12,
        drops=(8, 11),
    ),
    "paper": _named(
        architectures.mask_rcnn_r50_scratch(),
        (1333, 800),
        detector="Mask R-CNN R50-FPN with GroupNorm, from random weights",
        backbone=None,
        batch_size=2,
        optim_wrapper={"optimizer": _SGD, "paramwise_cfg": {"norm_decay_mult": 0.0}},
        epochs=73,
        drops=(65, 71),
        score_epoch=66,
        curve_points=73,
    ),
    "tiny-cascade": _named(
        architectures.cascade(architectures.mask_rcnn_r18()),
        detector="narrow Cascade R-CNN, ResNet-18 from ImageNet",
        **_TINY,
    ),
    "cascade": _named(
        architectures.cascade_rcnn_convnext_b(),
        (1000, 600),
        detector="Cascade R-CNN, ConvNeXt-B from ImageNet-21k",
        backbone="timm/convnext_base.fb_in22k_ft_in1k",
        batch_size=4,
        optim_wrapper={"optimizer": {"type": "AdamW", "lr": 1e-4, "weight_decay": 0.05}},
        epochs=36,
        drops=(27, 33),
    ),
}


class RecipeOptions(BaseModel):
    """The `recipe` of a sweep file. What is not set comes from the named recipe, or from the config."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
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

    def with_config_read(self) -> Self:
        """This runs the config file, so it is done only for a sweep file on this machine, never for a stored one."""
        if self.name in RECIPES:
            return self
        require_training_extra()
        from noisekit.train.user_config import read_config

        return self.model_copy(update={"name": PurePath(self.name).name, "config": read_config(self.name)})

    @property
    def blueprint(self) -> Blueprint:
        if not (blueprint := RECIPES.get(self.name) or self.config):
            raise InputError(f"recipe: {self.name} was not read where the sweep was submitted. Submit it again.")
        return blueprint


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
