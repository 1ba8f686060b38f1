"""The first step: a sweep becomes runs, each named by a digest of exactly what decides its weights."""

from dataclasses import asdict
from typing import Any, Literal

import msgspec
import numpy as np

from noisekit import evaluate, refine, train
from noisekit.analysis import KEEP
from noisekit.data import subsets
from noisekit.errors import InputError, suggestion
from noisekit.files import digest, sha256
from noisekit.noise import Noise, make_noise, noise_named
from noisekit.refine.recipes import TRUSTED, RefineSection
from noisekit.refine.recipes import Recipe as RefinerRecipe
from noisekit.refine.results import refinable, too_few
from noisekit.store import MissingKeyError, Store
from noisekit.sweep import documents, typed_yaml
from noisekit.sweep.datasets import Dataset
from noisekit.sweep.schema import PaperDataset, Sweep, slug
from noisekit.train import Precision, backbones
from noisekit.train.recipes import Recipe, flatten


class Run(msgspec.Struct, frozen=True):
    digest: str
    noise: str
    level: float
    seed: int
    arm: Literal["noisy", "refined", "refiner"] = "noisy"  # the last trains the refiner, and no detector

    @property
    def label(self) -> str:
        """Only letters, digits, `-` and `.`, which is all that Argo shows."""
        plain = f"{self.noise}-{repr(float(self.level)).removesuffix('.0')}-seed-{self.seed}"
        return {"noisy": plain, "refined": f"{plain}-refined", "refiner": "refiner"}[self.arm]

    def fields(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


class Refining(msgspec.Struct, frozen=True):
    job: Run
    flat_recipe: dict[str, Any]
    trusted: list[int]  # training images, which keep their clean labels in both arms
    boxes: int  # in those
    weigh: bool

    @property
    def recipe(self) -> RefinerRecipe:
        return typed_yaml.validate(RefinerRecipe, self.flat_recipe, "The plan's refiner")


class Plan(msgspec.Struct, frozen=True):
    name: str
    noise: str
    dataset: str
    recipe_name: str
    detector: str
    recipe_notes: list[str]
    flat_recipe: dict[str, Any]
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
    project: str | None = None  # see `origin`; it decides no result, and so is no part of the digest

    def noise_at(self, level: float) -> Noise:
        return make_noise(self.noise, level, self.noise_options)

    @property
    def recipe(self) -> Recipe:
        return typed_yaml.validate(Recipe, self.flat_recipe, "The plan's recipe")

    @property
    def levels(self) -> list[float]:
        return sorted({run.level for run in self.runs})

    @property
    def seeds(self) -> list[int]:
        return sorted({run.seed for run in self.runs})

    @property
    def folder(self) -> str:
        covered = {name: value for name, value in msgspec.structs.asdict(self).items() if name != "project"}
        return f"sweeps/{slug(self.name)}/{digest(covered)}"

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


class _Latest(msgspec.Struct):
    plan: str


def _versions(noise: str, refines: bool) -> dict[str, int]:
    versions = {"trainer": train.VERSION, "noise": noise_named(noise).version, "evaluator": evaluate.VERSION}
    return versions | ({"refiner": refine.VERSION} if refines else {})


def _refining(section: RefineSection, noise: str, dataset: Dataset, precision: Precision) -> Refining:
    """Trusted images are drawn by their content, so that no other image's label changes the refiner."""
    stored, labels = dataset.manifest.splits["train"], dataset.labels("train").labels
    ranks = subsets.ranks([["trusted", member.sha256] for member in stored.members], section.seed)
    count = round((section.trusted or TRUSTED) * (ranks.max() + 1))
    if section.trusted_boxes:
        count = np.searchsorted(
            np.bincount(ranks[labels.image[refinable(labels)]]).cumsum(), section.trusted_boxes, "right"
        )
    trusted = labels.with_images(ranks < count)
    if reason := too_few(trusted):
        raise InputError(f"refine: {reason} Raise `trusted` or `trusted_boxes`.")
    if (boxes := int(refinable(trusted).sum())) == refinable(labels).sum():
        raise InputError("refine: every box is trusted, so none is left to refine. Lower `trusted` or `trusted_boxes`.")
    images = np.flatnonzero(ranks < count).tolist()
    recipe = section.flatten(images=len(images), boxes=boxes)
    turned = set(stored.turned)
    pixels = [(stored.members[image].sha256, image in turned) for image in images]
    inputs = [pixels, trusted.without_masks().content_hash(), backbones.content_hash(recipe.backbone)]
    job = Run(digest([inputs, recipe.model_dump(), precision, refine.VERSION]), noise, 0.0, section.seed, "refiner")
    return Refining(job, recipe.model_dump(), images, boxes, section.weigh)


def make_plan(sweep: Sweep, dataset: Dataset, precision: Precision) -> Plan:
    manifest, name, options = dataset.manifest, sweep.noise.name, sweep.noise.options
    splits, versions = manifest.splits, _versions(name, bool(sweep.refine))
    if name == "class-flip" and len(manifest.classes) < 2:
        raise InputError("noise: class-flip needs two or more classes, and the dataset has one.")
    if noise_named(name).changes == ("segmentation",) and not (manifest.masks and sweep.recipe.blueprint.masks):
        raise InputError(f"noise: {name} changes only masks, so it needs labels and a recipe that have them.")
    refining = _refining(sweep.refine, name, dataset, precision) if sweep.refine else None
    recipe = flatten(
        sweep.recipe,
        classes=len(manifest.classes),
        masks=manifest.masks,
        images=len(splits["train"].members),
        val="val" in splits,
    )
    flat_recipe = recipe.model_dump(mode="json")
    backbone_sha256 = backbones.content_hash(recipe.backbone) if recipe.backbone else None
    training_data = digest({name: split.digest for name, split in splits.items() if name != "test"})
    shared = {
        "data": training_data,
        "recipe": flat_recipe,
        "backbone": backbone_sha256,
        "precision": precision,
        "trainer": versions["trainer"],
    }

    def run(level: float, seed: int, arm: Any) -> Run:
        # Level 0 is the same for every noise, so sweeps over one dataset share it.
        noise = [name, versions["noise"], asdict(make_noise(name, level, options))] if level else None
        own: dict[str, Any] = {"noise": noise, "seed": seed}
        if refining and (level or arm == "refined"):
            own["trusted"] = refining.trusted
        if refining and arm == "refined":
            own["refiner"] = [refining.job.digest, refining.weigh]
        return Run(digest(shared | own), name, level, seed, arm)

    trained, arms = sweep.train_levels or sweep.levels, ("noisy", "refined") if refining else ("noisy",)
    return Plan(
        name=sweep.name,
        noise=name,
        dataset=dataset.digest,
        recipe_name=sweep.recipe.name,
        detector=sweep.recipe.blueprint.detector,
        recipe_notes=sweep.recipe.blueprint.notes,
        flat_recipe=flat_recipe,
        paper=sweep.paper,
        backbone_sha256=backbone_sha256,
        precision=precision,
        versions=versions,
        training_data=training_data,
        test_pixels=splits["test"].pixels_digest,
        test_labels=digest([splits["test"].digest, versions["evaluator"]]),
        runs=[run(level, seed, arm) for arm in arms for seed in sweep.seeds for level in trained],
        noise_options=options,
        forecast_levels=[level for level in sweep.levels if level not in trained],
        keep=sweep.keep,
        refining=refining,
    )


def _backbone_key(content: str) -> str:
    return f"backbones/{content}.safetensors"


def stage_backbone(store: Store, name: str | None) -> None:
    """Put a backbone beside the data, so that a run needs the store and nothing else."""
    if name and not store.exists(key := _backbone_key(backbones.content_hash(name))):
        store.put(key, backbones.download(name))


def read_backbone(store: Store, name: str) -> bytes:
    data = store.get(key := _backbone_key(backbones.content_hash(name)))
    if sha256(data) != backbones.content_hash(name):
        raise InputError(f"{store.uri(key)} is damaged. Delete it and run again.")
    return data


def save_plan(store: Store, plan: Plan) -> None:
    stage_backbone(store, plan.recipe.backbone)
    stage_backbone(store, plan.refining.recipe.backbone if plan.refining else None)
    documents.write(store, plan.key, plan)
    documents.write(store, f"sweeps/{slug(plan.name)}/latest.json", _Latest(plan.key))


def load_plan(store: Store, key: str) -> Plan:
    try:
        return documents.read(store, key, Plan)
    except MissingKeyError as error:
        raise InputError(f"{error} Give the key that `noisekit step plan` printed, and the same store.") from None


def latest_plan(store: Store, sweep_slug: str) -> Plan | None:
    key = f"sweeps/{sweep_slug}/latest.json"
    return load_plan(store, documents.read(store, key, _Latest).plan) if store.exists(key) else None


def require_compatible(plan: Plan) -> None:
    """Other code would file its results under digests that promise this plan's."""
    if plan.versions != (own := _versions(plan.noise, bool(plan.refining))):
        raise InputError(
            f"The plan was made by a noisekit with {plan.versions}, and this one has {own}. "
            "Use one version for every step."
        )
