"""Recipes: the few options that a user sets, and the full description that they flatten to."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator, model_validator

from noisekit.errors import InputError, suggestion
from noisekit.train import architectures
from noisekit.train.architectures import Config

Side = Annotated[int, Field(ge=32, le=8192)]


class RecipeOptions(BaseModel):
    """The `recipe` of a sweep file. What is not set comes from the named recipe."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    image_size: tuple[Side, Side] | None = None
    epochs: PositiveInt | None = None
    iterations: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    score_epoch: PositiveInt | None = None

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
        if name not in RECIPES:
            raise ValueError(f"There is no recipe {name!r}. {suggestion(name, RECIPES)}")
        return name

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs and self.iterations:
            raise ValueError("Set `epochs` or `iterations`, not both.")
        return self


class Recipe(BaseModel):
    """All that decides a training but its data and seed. Configs are MMDetection's, and time is in steps."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Config
    backbone: str | None  # a key of BACKBONES
    train_pipeline: list[Config]
    test_pipeline: list[Config]
    optim_wrapper: Config
    param_scheduler: list[Config]
    batch_size: int
    steps: int
    kept_step: int  # the weights after this step are the result
    score_every: int | None  # steps between scores on train and validation labels

    @property
    def image_size(self) -> tuple[int, int]:
        """The limits on an image's longer and shorter side."""
        scale = next(step["scale"] for step in self.test_pipeline if "scale" in step)
        return max(scale), min(scale)


@dataclass(frozen=True)
class _Named:
    detector: str
    model: Callable[[int], Config]
    backbone: str | None
    image_size: tuple[int, int]
    batch_size: int
    learning_rate: Callable[[int], float]  # of the batch size
    optim_wrapper: Config
    iterations: int | None = None
    epochs: int = 1
    drops: tuple[int, ...] = ()  # epochs at which the rate is divided by 10; without any it follows a cosine
    score_epoch: int | None = None


_SGD = {"type": "SGD", "momentum": 0.9, "weight_decay": 1e-4}

RECIPES = {
    "tiny": _Named(
        "narrow Mask R-CNN, ResNet-18 from ImageNet",
        architectures.mask_rcnn_r18,
        "timm/resnet18.a1_in1k",
        image_size=(160, 160),
        batch_size=4,
        learning_rate=lambda batch: 2e-3,
        optim_wrapper={
            "optimizer": {"type": "AdamW", "weight_decay": 0.05, "fused": True},
            "paramwise_cfg": {"custom_keys": {"backbone": {"lr_mult": 0.3}}},
        },
        iterations=300,
    ),
    "standard": _Named(
        "Mask R-CNN R50-FPN from ImageNet",
        architectures.mask_rcnn_r50,
        "timm/resnet50.a1_in1k",
        image_size=(1333, 800),
        batch_size=2,
        learning_rate=lambda batch: 0.02 * batch / 16,
        optim_wrapper={"optimizer": _SGD},
        epochs=12,
        drops=(8, 11),
    ),
    "paper": _Named(
        "Mask R-CNN R50-FPN with GroupNorm, from random weights",
        architectures.mask_rcnn_r50_scratch,
        None,
        image_size=(1333, 800),
        batch_size=2,
        learning_rate=lambda batch: 0.02,
        optim_wrapper={"optimizer": _SGD, "paramwise_cfg": {"norm_decay_mult": 0.0}},
        epochs=73,
        drops=(65, 71),
        score_epoch=66,
    ),
}


def flatten(options: RecipeOptions, *, classes: int, masks: bool, images: int) -> Recipe:
    """The recipe for a training set. A schedule of another length keeps its proportions."""
    named = RECIPES[options.name]
    batch_size = options.batch_size or named.batch_size
    epoch = math.ceil(images / batch_size)
    steps = options.iterations or (options.epochs or 0) * epoch or named.iterations or named.epochs * epoch

    def step_at(named_epoch: int) -> int:
        return math.ceil(steps * named_epoch / named.epochs)

    kept_step = (options.score_epoch or 0) * epoch or step_at(named.score_epoch or named.epochs)
    if kept_step > steps:
        raise InputError(f"recipe.score_epoch: training ends at epoch {steps / epoch:.3g}. Choose an earlier one.")

    warm_up = min(500, steps // 10)
    schedule: list[Config] = [{"type": "LinearLR", "start_factor": 0.001, "end": warm_up}] if warm_up > 1 else []
    if named.drops:
        schedule.append({"type": "MultiStepLR", "milestones": list(map(step_at, named.drops)), "gamma": 0.1})
    else:
        schedule.append({"type": "CosineAnnealingLR", "begin": warm_up, "end": steps, "eta_min": 0.0})

    rate = options.learning_rate or named.learning_rate(batch_size)
    size = sorted(options.image_size or named.image_size, reverse=True)
    resize, pack = {"type": "Resize", "scale": size, "keep_ratio": True}, {"type": "PackDetInputs"}
    return Recipe(
        model=named.model(classes) if masks else architectures.without_masks(named.model(classes)),
        backbone=named.backbone,
        train_pipeline=[resize, {"type": "RandomFlip", "prob": 0.5}, pack],
        test_pipeline=[resize, pack],
        optim_wrapper=architectures.merged(named.optim_wrapper, {"optimizer": {"lr": rate}}),
        param_scheduler=[stage | {"by_epoch": False} for stage in schedule],
        batch_size=batch_size,
        steps=steps,
        kept_step=kept_step,
        score_every=epoch if named.score_epoch else None,
    )
