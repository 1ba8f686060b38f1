"""What a sweep would do, as `run --dry-run` shows it."""

import msgspec

from noisekit.analysis.pixels import mixed_sizes, specks
from noisekit.datasets.dataset import Dataset
from noisekit.sweep.plan import Plan
from noisekit.sweep.run_folder import Needs, RunFolder, states
from noisekit.sweep.schema import Arm
from noisekit.trainers import Precision

NEEDS_IN_WORDS = {
    "train": "to train",
    "resume": "to resume from step {step:,}",
    "predict": "trained; to predict and score",
    "score": "trained; to score",
    "nothing": "done",
}


class _Job(msgspec.Struct, kw_only=True):
    digest: str
    needs: Needs
    step: int  # from which it would resume

    @property
    def needs_training(self) -> bool:
        return self.needs in ("train", "resume")

    @property
    def state_in_words(self) -> str:
        return NEEDS_IN_WORDS[self.needs].format(step=self.step)


class RunPreview(_Job, kw_only=True):
    noise: str
    level: float
    seed: int
    arm: Arm


class RefinerPreview(_Job, kw_only=True):
    steps: int
    images: int  # that are trusted
    boxes: int


class Preview(msgspec.Struct):
    name: str
    plan: str  # its key
    precision: Precision
    images: dict[str, int]  # by split
    steps: int  # of each run
    findings: list[str]
    runs: list[RunPreview]
    forecast_levels: list[float]
    refiner: RefinerPreview | None

    def describe(self) -> str:
        to_train = sum(run.needs_training for run in self.runs)
        text = (
            f"{self.name}: {len(self.runs)} runs, {to_train} to train; {self.steps:,} steps each, "
            f"on {self.images['train']:,} training images, in {self.precision}."
        )
        if refiner := self.refiner:
            text += (
                f" Refiner: {refiner.steps:,} steps on {refiner.boxes:,} trusted boxes in {refiner.images:,} images; "
                f"{refiner.state_in_words}."
            )
        if self.forecast_levels:
            levels = ", ".join(f"{level:g}" for level in self.forecast_levels)
            text += f" To forecast: {levels}."
        return text


def preview(plan: Plan, dataset: Dataset) -> Preview:
    runs = [
        RunPreview(**run.fields(), needs=state.needs, step=state.step)
        for run, state in states(dataset.store, plan).items()
    ]
    test = dataset.labels("test").labels
    on_pixels = mixed_sizes(test, plan.noise_at(0)) + specks(test, plan.recipe.image_size)
    return Preview(
        name=plan.name,
        plan=plan.key,
        precision=plan.precision,
        images={name: len(split.members) for name, split in dataset.manifest.splits.items()},
        steps=plan.recipe.steps,
        findings=dataset.manifest.findings + plan.recipe_notes + on_pixels,
        runs=runs,
        forecast_levels=plan.forecast_levels,
        refiner=_refiner(plan, dataset),
    )


def _refiner(plan: Plan, dataset: Dataset) -> RefinerPreview | None:
    refining = plan.refining
    if refining is None:
        return None
    state = RunFolder(dataset.store, plan, refining.job).state()
    return RefinerPreview(
        digest=refining.job.digest,
        needs=state.needs,
        step=state.step,
        steps=refining.trainer.steps,
        images=len(refining.trusted),
        boxes=refining.boxes,
    )
