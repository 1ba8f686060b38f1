"""The refiner's recipes, and the options that a user sets."""

import math
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator

from noisekit.refine import RecipeName

TRUSTED = 0.1  # of the training images of a sweep, by default

Passes = Annotated[int, Field(ge=1, le=10)]


class _Defaults(NamedTuple):
    backbone: str
    passes: int
    batch_size: int
    learning_rate: float
    epochs: int
    min_steps: int  # whatever the epochs come to
    max_steps: float


RECIPES: dict[RecipeName, _Defaults] = {
    "tiny": _Defaults(
        backbone="timm/resnet18.a1_in1k",
        passes=2,
        batch_size=32,
        learning_rate=2e-3,
        epochs=50,
        min_steps=400,
        max_steps=2000,
    ),
    "paper": _Defaults(
        backbone="timm/convnext_tiny.in12k_ft_in1k",
        passes=1,
        batch_size=8,
        learning_rate=1e-5,
        epochs=100,
        min_steps=400,
        max_steps=math.inf,
    ),
}


class RefinerRecipe(BaseModel):
    """All that decides a refiner but its data."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: RecipeName
    backbone: str
    passes: Passes
    batch_size: PositiveInt  # in boxes for `tiny`, and in images for `paper`
    learning_rate: float
    steps: PositiveInt
    seed: int


class RefinerOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    recipe: RecipeName = "tiny"
    passes: Passes | None = None
    iterations: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: Annotated[float, Field(gt=0)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    def flatten(self, *, images: int, boxes: int) -> RefinerRecipe:
        defaults = RECIPES[self.recipe]
        batch_size = self.batch_size or defaults.batch_size
        scenes = boxes if self.recipe == "tiny" else images
        steps = math.ceil(defaults.epochs * scenes / batch_size)
        steps = int(min(max(steps, defaults.min_steps), defaults.max_steps))
        return RefinerRecipe(
            name=self.recipe,
            backbone=defaults.backbone,
            passes=self.passes or defaults.passes,
            batch_size=batch_size,
            learning_rate=self.learning_rate or defaults.learning_rate,
            steps=self.iterations or steps,
            seed=self.seed,
        )


class RefineSection(RefinerOptions):
    """The `refine` of a sweep file."""

    trusted: Annotated[float, Field(gt=0, le=0.9)] | None = None  # a share of the training images
    trusted_boxes: PositiveInt | None = None  # in its place: as many images as hold at most this many boxes
    weigh: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        if isinstance(value, dict) and "name" in value:  # as `--set refine.passes=3` leaves `refine: tiny`
            others = {key: option for key, option in value.items() if key != "name"}
            return {"recipe": value["name"]} | others
        return {"recipe": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.trusted and self.trusted_boxes:
            raise ValueError("Set `trusted` or `trusted_boxes`, not both.")
        return self
