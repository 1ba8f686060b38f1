"""The sweep file."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from noisekit import typed_yaml
from noisekit.analysis import KEEP
from noisekit.analysis.forecast import require_anchors
from noisekit.datasets.schema import SPLITS, DatasetSource
from noisekit.errors import InputError
from noisekit.noise import Noise, make_noise
from noisekit.noise.replay import read_errors
from noisekit.refine.registry import RefineSection
from noisekit.trainers import Precision
from noisekit.trainers.registry import RecipeSection
from noisekit.typed_fields import Distinct, Listed, Location, Strict, Text, absolute_location

MAX_RUNS = 1000
PaperDataset = Literal["coco", "cityscapes", "voc"]
Arm = Literal["noisy", "refined", "refiner"]  # the last trains the refiner, and no detector


class NoiseSection(Strict):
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

    def at(self, level: float) -> Noise:
        return make_noise(self.name, level, self.options)


Levels = Annotated[tuple[float, ...], Listed, Field(max_length=MAX_RUNS), Distinct]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Seeds = Annotated[tuple[Seed, ...], Listed, Field(max_length=MAX_RUNS), Distinct]


class Sweep(Strict):
    name: Text
    dataset: DatasetSource
    noise: NoiseSection
    levels: Levels
    train_levels: Levels | None = None  # the others are forecast
    seeds: Seeds = (0,)
    recipe: RecipeSection
    refine: RefineSection | None = None
    keep: Annotated[float, Field(gt=0, lt=1)] = KEEP  # the share of the clean AP that the tolerance keeps
    precision: Precision | Literal["auto"] = "auto"
    paper: PaperDataset | None = None  # whose published figures the report shows beside ours

    def precision_or(self, fallback: Precision) -> Precision:
        return fallback if self.precision == "auto" else self.precision

    @property
    def trained_levels(self) -> tuple[float, ...]:
        return self.train_levels or self.levels

    @property
    def arms(self) -> tuple[Arm, ...]:
        return ("noisy", "refined") if self.refine else ("noisy",)

    @property
    def runs_per_seed(self) -> int:
        return len(self.trained_levels) * len(self.arms)

    @field_validator("levels", "train_levels", "seeds")
    @classmethod
    def _sorted(cls, values: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if values is None:
            return None
        return tuple(sorted(value + 0 for value in values))  # + 0 makes -0.0 a plain zero

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        with _blaming("noise"):
            noise = self.noise.at(0)
        with _blaming("levels"):
            noise.at(min(self.levels))
            noise.at(max(self.levels))
        with _blaming("train_levels"):
            require_anchors(noise, self.levels, self.trained_levels, "Add {level} to train_levels.")
        if self.paper == "voc" and not (noise.name == "relative" and self.refine):
            raise ValueError("paper: its figures for voc are for relative noise, with `refine`.")
        if self.paper in ("coco", "cityscapes") and noise.name not in ("uniform", "radial"):
            raise ValueError("paper: it has figures for uniform and radial noise only.")
        if 0 not in self.trained_levels:
            key = "train_levels" if self.train_levels else "levels"
            raise ValueError(f"{key}: there is no level 0. Add it: losses are measured from the clean run.")
        if stray := set(self.trained_levels) - set(self.levels):
            raise ValueError(f"train_levels: {min(stray):g} is not among the levels. Add it there.")
        if self.refine and "bbox" not in noise.changes:
            raise ValueError(f"refine: the refiner repairs boxes, which {noise.name} noise leaves as they are.")
        runs = max(self.runs_per_seed, len(self.levels)) * len(self.seeds)
        if runs > MAX_RUNS:
            raise ValueError(f"levels and seeds make {runs} runs, and a sweep has at most {MAX_RUNS}.")
        return self


@contextmanager
def _blaming(key: str) -> Iterator[None]:
    """pydantic reports a ValueError along with the file's other faults."""
    try:
        yield
    except InputError as error:
        raise ValueError(f"{key}: {error}") from None


def read_document(path: Path) -> dict[str, Any]:
    """What a sweep file says, with its paths made absolute. They are relative to the file."""
    document: dict[str, Any] = {"name": path.stem} | typed_yaml.read(path)
    dataset = document["dataset"] if isinstance(document.get("dataset"), dict) else {}
    for name in SPLITS:
        split = dataset.get(name)
        if isinstance(split, dict):
            dataset[name] = _with_absolute_paths(split, path.parent)
    for holder, key in other_files(document):
        holder[key] = absolute_location(holder[key], path.parent)
    return document


def _with_absolute_paths(split: dict[str, Any], folder: Path) -> dict[str, Any]:
    paths = {key: value for key, value in split.items() if key != "format" and isinstance(value, str) and value}
    return split | {key: absolute_location(value, folder) for key, value in paths.items()}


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
    return sweep.model_copy(update={"recipe": sweep.recipe.with_files_read()})
