"""A plan: a sweep's runs, each named by a digest of exactly what decides its weights. `planning` makes one."""

from typing import Any

import msgspec

from noisekit import evaluate
from noisekit.analysis import KEEP
from noisekit.errors import InputError, suggestion
from noisekit.evaluate.caps import COCO_CAP
from noisekit.noise import Noise, make_noise
from noisekit.refine import registry as refiners
from noisekit.refine.contract import RefinerTrainer
from noisekit.storage import documents
from noisekit.storage.keys import slug
from noisekit.storage.store import MissingKeyError, Store
from noisekit.sweep.schema import Arm, PaperDataset
from noisekit.trainers import Precision
from noisekit.trainers import registry as trainers
from noisekit.trainers.contract import Outline, Trainer

JOINT = "-and-"  # between the labels of runs that share a step. Argo shows no name that holds a comma or a plus.


class Run(msgspec.Struct, frozen=True):
    digest: str
    noise: str
    level: float
    seed: int
    arm: Arm = "noisy"

    @property
    def label(self) -> str:
        """Only letters, digits, `-` and `.`, which is all that Argo shows."""
        if self.arm == "refiner":
            return "refiner"
        level = repr(float(self.level)).removesuffix(".0")
        label = f"{self.noise}-{level}-seed-{self.seed}"
        return f"{label}-refined" if self.arm == "refined" else label

    def fields(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


class Refining(msgspec.Struct, frozen=True):
    job: Run
    flat_recipe: dict[str, Any]
    trusted: list[int]  # training images, which keep their clean labels in both arms
    boxes: int  # in those
    weigh: bool

    @property
    def trainer(self) -> RefinerTrainer:
        return refiners.stored_trainer(self.flat_recipe)


class Plan(msgspec.Struct, frozen=True):
    """A new field needs a default, at which it changes no digest; see `identity`."""

    name: str
    noise: str
    dataset: str
    recipe_name: str
    detector: str
    recipe_notes: list[str]
    flat_recipe: dict[str, Any]  # the trainer's own business
    backbone_sha256: str | None
    precision: Precision
    versions: dict[str, int]
    training_data: str
    test_pixels: str  # names each run's predictions
    test_labels: str  # names each run's scores
    runs: list[Run]
    paper: PaperDataset | None = None
    noise_options: dict[str, Any] = {}
    forecast_levels: list[float] = []  # those that are not trained
    keep: float = KEEP
    refining: Refining | None = None
    trainer_name: str = trainers.DEFAULT_TRAINER
    detection_cap: int = COCO_CAP  # it is in `test_labels`, so every score under that key keeps to it
    project: str | None = None  # see `origin`
    folder: str = ""  # in the store: the one that it was loaded from, whatever its digest would be today

    def noise_at(self, level: float) -> Noise:
        return make_noise(self.noise, level, self.noise_options)

    @property
    def trainer(self) -> Trainer:
        return trainers.stored_trainer(self.trainer_name, self.flat_recipe)

    @property
    def recipe(self) -> Outline:
        return self.trainer.outline

    @property
    def jobs(self) -> list[Run]:
        """The refiner's, if there is one, and the runs."""
        return [self.refining.job, *self.runs] if self.refining else self.runs

    @property
    def levels(self) -> list[float]:
        return sorted({run.level for run in self.runs})

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for run in self.runs})

    @property
    def trusted_images(self) -> list[int]:
        return self.refining.trusted if self.refining else []

    @property
    def key(self) -> str:
        return f"{self.folder}/plan.json"

    def find(self, run: str) -> Run:
        """By its digest, its label, or its index, as a Slurm array gives it."""
        if self.refining and run in (self.refining.job.digest, self.refining.job.label):
            return self.refining.job
        for index, candidate in enumerate(self.runs):
            if run in (candidate.digest, candidate.label, str(index)):
                return candidate
        raise InputError(f"The plan has no run {run!r}. {suggestion(run, [each.label for each in self.runs])}")


def current_versions(trainer: Trainer, noise: Noise, refining: Refining | None) -> dict[str, int]:
    versions = {"trainer": trainer.version, "noise": noise.version, "evaluator": evaluate.VERSION}
    if refining:
        versions["refiner"] = refining.trainer.version
    return versions


def require_compatible(plan: Plan, *, trains: bool = True) -> None:
    """Other code would file its results under digests that promise this plan's. Any trainer's weights still predict."""
    versions = current_versions(plan.trainer, plan.noise_at(0), plan.refining)
    if not trains:
        versions["trainer"] = min(versions["trainer"], plan.versions["trainer"])
    if plan.versions != versions:
        raise InputError(
            f"The plan was made by a noisekit with {plan.versions}, and this one has {versions}. "
            "Use one version for every step, or plan again."
        )


class _Latest(msgspec.Struct):
    plan: str


def save_plan(store: Store, plan: Plan) -> None:
    documents.write(store, plan.key, plan)
    documents.write(store, f"sweeps/{slug(plan.name)}/latest.json", _Latest(plan.key))


def load_plan(store: Store, key: str) -> Plan:
    try:
        plan = documents.read(store, key, Plan)
    except MissingKeyError as error:
        raise InputError(f"{error} Give the key that `noisekit step plan` printed, and the same store.") from None
    return msgspec.structs.replace(plan, folder=key.rpartition("/")[0])


def latest_plan(store: Store, sweep_slug: str) -> Plan | None:
    key = f"sweeps/{sweep_slug}/latest.json"
    if not store.exists(key):
        return None
    return load_plan(store, documents.read(store, key, _Latest).plan)
