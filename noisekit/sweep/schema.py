"""The sweep file."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from noisekit.analysis import KEEP
from noisekit.analysis.forecast import require_anchors
from noisekit.data.coco import class_name
from noisekit.data.formats import Format
from noisekit.data.pictures import ExifRule
from noisekit.errors import InputError
from noisekit.files import digest
from noisekit.noise import make_noise
from noisekit.noise.replay import read_errors
from noisekit.refine.recipes import RefineSection
from noisekit.sweep import typed_yaml
from noisekit.train import Precision
from noisekit.train.recipes import RecipeOptions

MAX_RUNS = 1000
PaperDataset = Literal["coco", "cityscapes", "voc"]
SPLITS = ("train", "val", "test")


def _listed(value: Any) -> Any:
    """`0, 2, 4` and `3` are lists too."""
    return [item.strip() for item in value.split(",")] if isinstance(value, str) else value


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("The list is empty.")
    if repeated := [value for index, value in enumerate(values) if value in values[:index]]:
        raise ValueError(f"{repeated[0]!r} is listed twice.")
    return values


def _location(value: str, folder: Path = Path()) -> str:
    return value if "://" in value else str((folder / Path(value.replace("\\", "/")).expanduser()).absolute())


def slug(name: str) -> str:
    """A name that is safe as a key in a store, and as part of a Kubernetes name. Distinct names stay distinct."""
    plain = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return name if plain == name and len(name) <= 40 else f"{plain[:33].rstrip('-') or 'sweep'}-{digest(name)[:6]}"


Text = Annotated[str, Field(min_length=1, max_length=1000)]
Location = Annotated[Text, AfterValidator(_location)]
Listed, Distinct = BeforeValidator(_listed), AfterValidator(_distinct)


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class SplitSource(_Strict):
    annotations: Location
    images: Location | None = None
    format: Format | None = None


class Holdout(_Strict):
    """Shares of the training images to set aside."""

    test: Annotated[float, Field(ge=0, le=0.9)] = 0
    val: Annotated[float, Field(ge=0, le=0.9)] = 0
    seed: Annotated[int, Field(ge=0)] = 0


class DatasetSource(_Strict):
    """Either the `name` or digest of a dataset in the store, or the files of each split."""

    name: Text | None = None
    train: SplitSource | None = None
    val: SplitSource | None = None
    test: SplitSource | None = None
    split: Holdout | None = None
    classes: Annotated[tuple[Annotated[Text, AfterValidator(class_name)], ...], Listed, Distinct] | None = None
    exif: ExifRule = "auto"

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.name and (self.splits or self.classes or self.split):
            raise ValueError(f"{self.name!r} names a whole dataset. To change it, give `train` and `test` instead.")
        held = self.split or Holdout()
        if not self.name and not (self.train and (self.test or held.test)):
            raise ValueError("Give `train`, and either `test` or a share to hold out, as in `split: {test: 0.2}`.")
        if (self.test and held.test) or (self.val and held.val) or held.test + held.val >= 1:
            raise ValueError("`split` takes shares of `train`, under 1 in all, for splits that have no files.")
        return self

    @property
    def splits(self) -> dict[str, SplitSource]:
        return {name: getattr(self, name) for name in SPLITS if getattr(self, name)}


class NoiseSection(_Strict):
    name: str
    annotators: list[dict[str, Any]] | None = None
    audit: Location | None = None
    errors: dict[str, Any] | None = None  # filled in from `audit`, where that file is

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _with_audit_read(self) -> Self:
        if self.audit:
            if self.name != "replay":
                raise ValueError("Only replay noise takes an `audit`.")
            object.__setattr__(self, "errors", read_errors(Path(self.audit)))
            object.__setattr__(self, "audit", None)
        return self

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"name"}, exclude_none=True)


Levels = Annotated[tuple[float, ...], Listed, Field(max_length=MAX_RUNS), Distinct]


class Sweep(_Strict):
    name: Text
    dataset: DatasetSource
    noise: NoiseSection
    levels: Levels
    train_levels: Levels | None = None  # the others are forecast
    seeds: Annotated[
        tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], Listed, Field(max_length=MAX_RUNS), Distinct
    ] = (0,)
    recipe: RecipeOptions
    refine: RefineSection | None = None
    keep: Annotated[float, Field(gt=0, lt=1)] = KEEP  # the share of the clean AP that the tolerance keeps
    precision: Precision | Literal["auto"] = "auto"
    paper: PaperDataset | None = None  # whose published figures the report shows beside ours

    def precision_or(self, fallback: Precision) -> Precision:
        return fallback if self.precision == "auto" else self.precision

    @property
    def runs_per_seed(self) -> int:
        return len(self.train_levels or self.levels) * (2 if self.refine else 1)

    @field_validator("levels", "train_levels", "seeds")
    @classmethod
    def _sorted(cls, values: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return values and tuple(sorted(value + 0 for value in values))  # + 0 makes -0.0 a plain zero

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        key, name, trained = "noise", self.noise.name, self.train_levels or self.levels
        try:
            noise, key = make_noise(name, 0, self.noise.options), "levels"
            replace(noise, level=self.levels[0]), replace(noise, level=self.levels[-1])
            key = "train_levels"
            require_anchors(type(noise), name, self.levels, trained, "Add {level} to train_levels.")
        except InputError as error:
            raise ValueError(f"{key}: {error}") from None
        if self.paper == "voc" and not (name == "relative" and self.refine):
            raise ValueError("paper: its figures for voc are for relative noise, with `refine`.")
        if self.paper in ("coco", "cityscapes") and name not in ("uniform", "radial"):
            raise ValueError("paper: it has figures for uniform and radial noise only.")
        if 0 not in trained:
            key = "train_levels" if self.train_levels else "levels"
            raise ValueError(f"{key}: there is no level 0. Add it: losses are measured from the clean run.")
        if stray := set(trained) - set(self.levels):
            raise ValueError(f"train_levels: {min(stray):g} is not among the levels. Add it there.")
        if self.refine and "bbox" not in noise.changes:
            raise ValueError(f"refine: the refiner repairs boxes, which {name} noise leaves as they are.")
        if (runs := max(self.runs_per_seed, len(self.levels)) * len(self.seeds)) > MAX_RUNS:
            raise ValueError(f"levels and seeds make {runs} runs, and a sweep has at most {MAX_RUNS}.")
        return self


def read_document(path: Path) -> dict[str, Any]:
    """What a sweep file says, with its paths made absolute. They are relative to the file."""
    document: dict[str, Any] = {"name": path.stem} | typed_yaml.read(path)
    dataset = document["dataset"] if isinstance(document.get("dataset"), dict) else {}
    for name in SPLITS:
        if isinstance(split := dataset.get(name), dict):
            dataset[name] = {
                key: _location(value, path.parent) if isinstance(value, str) and value and key != "format" else value
                for key, value in split.items()
            }
    for holder, key in other_files(document):
        holder[key] = _location(holder[key], path.parent)
    return document


def other_files(document: dict[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """Where a sweep file names files besides its dataset: each as a mapping, and the key in it."""
    places = []
    noise = document.get("noise")
    if isinstance(noise, dict) and isinstance(noise.get("audit"), str):
        places.append((noise, "audit"))
    recipe = document.get("recipe")
    holder, key = (recipe, "name") if isinstance(recipe, dict) else (document, "recipe")
    config = holder.get(key)
    if isinstance(config, str) and config.endswith(".py") and "::" not in config:
        places.append((holder, key))
    return places


def load_sweep(path: Path, overrides: Iterable[str] = ()) -> Sweep:
    """Paths in the file are relative to the file, and paths in `overrides` to the working folder."""
    document = read_document(path)
    typed_yaml.override(document, overrides)
    sweep = typed_yaml.validate(Sweep, document, str(path))
    return sweep.model_copy(update={"recipe": sweep.recipe.with_config_read()})
