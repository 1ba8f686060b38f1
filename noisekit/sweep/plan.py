"""The first step: a sweep becomes runs, each named by a digest of exactly what decides its weights."""

from dataclasses import asdict
from typing import Any

import msgspec

from noisekit import evaluate, train
from noisekit.errors import InputError, suggestion
from noisekit.files import digest, sha256
from noisekit.noise import Noise, noise_named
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
    arm: str = "noisy"

    @property
    def label(self) -> str:
        """Only letters, digits, `-` and `.`, which is all that Argo shows."""
        return f"{self.noise}-{repr(float(self.level)).removesuffix('.0')}-seed-{self.seed}"

    def fields(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)

    def make_noise(self) -> Noise:
        return noise_named(self.noise)(self.level)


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
        return f"sweeps/{slug(self.name)}/{digest(self)}"

    @property
    def key(self) -> str:
        return f"{self.folder}/plan.json"

    def find(self, run: str) -> Run:
        """By its digest, its label, or its index, as a Slurm array gives it."""
        for index, candidate in enumerate(self.runs):
            if run in (candidate.digest, candidate.label, str(index)):
                return candidate
        raise InputError(f"The plan has no run {run!r}. {suggestion(run, [each.label for each in self.runs])}")


class _Latest(msgspec.Struct):
    plan: str


def _versions(noise: str) -> dict[str, int]:
    return {"trainer": train.VERSION, "noise": noise_named(noise).version, "evaluator": evaluate.VERSION}


def make_plan(sweep: Sweep, dataset: Dataset, precision: Precision) -> Plan:
    manifest, versions = dataset.manifest, _versions(sweep.noise)
    splits = manifest.splits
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

    def run(level: float, seed: int) -> Run:
        # Level 0 is the same for every noise, so sweeps over one dataset share it.
        noise = [sweep.noise, versions["noise"], asdict(noise_named(sweep.noise)(level))] if level else None
        return Run(digest(shared | {"noise": noise, "seed": seed}), sweep.noise, level, seed)

    return Plan(
        name=sweep.name,
        noise=sweep.noise,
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
        runs=[run(level, seed) for seed in sweep.seeds for level in sweep.levels],
    )


def _backbone_key(content: str) -> str:
    return f"backbones/{content}.safetensors"


def stage_backbone(store: Store, name: str | None) -> None:
    """Put a backbone beside the data, so that a run needs the store and nothing else."""
    if name and not store.exists(key := _backbone_key(backbones.content_hash(name))):
        store.put(key, backbones.download(name))


def read_backbone(store: Store, plan: Plan) -> bytes | None:
    if plan.backbone_sha256 is None:
        return None
    data = store.get(key := _backbone_key(plan.backbone_sha256))
    if sha256(data) != plan.backbone_sha256:
        raise InputError(f"{store.uri(key)} is damaged. Delete it and run again.")
    return data


def save_plan(store: Store, plan: Plan) -> None:
    stage_backbone(store, plan.recipe.backbone)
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
    if plan.versions != (own := _versions(plan.noise)):
        raise InputError(
            f"The plan was made by a noisekit with {plan.versions}, and this one has {own}. "
            "Use one version for every step."
        )
