"""A sweep's refiner: the job that trains it, and its use by a run."""

from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from noisekit.analysis.refinement import Quality
from noisekit.data.annotations import Annotations, box_iou, clip_boxes
from noisekit.data.image_files import Split
from noisekit.datasets.dataset import Dataset
from noisekit.errors import DivergedError, IncompleteError
from noisekit.refine.contract import Refined, Refiner
from noisekit.refine.eligible import refinable
from noisekit.refine.registry import load_refiner
from noisekit.sweep import starting_weights
from noisekit.sweep.plan import Refining
from noisekit.sweep.run.attempt import Attempt
from noisekit.sweep.run_folder import RunFolder

MODEL = "refiner.safetensors"


class _RefinedLabels(msgspec.Struct):
    quality: Quality
    boxes: list[list[float]]  # of the objects outside the trusted images


def trusted_split(refining: Refining, dataset: Dataset, scratch: Path) -> Split:
    train = dataset.load(["train"], scratch)["train"]
    return train.with_images(np.isin(np.arange(len(train.images)), refining.trusted))


def train_refiner(attempt: Attempt, refining: Refining, dataset: Dataset) -> None:
    trusted = trusted_split(refining, dataset, attempt.context.scratch)
    trainer = refining.trainer
    weights = starting_weights.read(dataset.store, trainer.starting_weights)
    with attempt.context.stop.deferred():
        trained = trainer.train(trusted, attempt.folder.plan.precision, weights, attempt, attempt.context)
        attempt.commit(trained, {MODEL: trained.model})


def refine_split(attempt: Attempt, refining: Refining, name: str, clean: Annotations, noisy: Split) -> Split:
    """A split with its untrusted boxes refined. They are stored, so that a resumed run goes on with the same ones."""
    trusted_images = refining.trusted if name == "train" else []
    untrusted = np.flatnonzero(~np.isin(noisy.labels.image, trusted_images))
    given = noisy.labels.take(untrusted)

    def work_out() -> _RefinedLabels:
        refiner = _trained_refiner(replace(attempt.folder, run=refining.job))
        split = replace(noisy, labels=given)
        refined = refiner.refine(split, weigh=refining.weigh, progress=attempt.context.progress)
        return _RefinedLabels(_quality(clean, given, refined), refined.boxes.tolist())

    stored = attempt.folder.kept(f"refined/{name}.json", _RefinedLabels, work_out)
    refined = Refined(np.reshape(stored.boxes, (-1, 4)), stored.quality.estimate)
    return replace(noisy, labels=noisy.labels.put(untrusted, refined.applied_to(given)))


def _quality(clean: Annotations, given: Annotations, refined: Refined) -> Quality:
    scored = refinable(given)
    truth = clip_boxes(clean.boxes[np.searchsorted(clean.position, given.position)], given.sizes)
    before = box_iou(clip_boxes(given.boxes, given.sizes), truth)[scored]
    after = box_iou(clip_boxes(refined.boxes, given.sizes), truth)[scored]
    return Quality(
        boxes=len(before),
        moved=int(refined.moved(given).sum()),
        noisy_iou=float(before.sum() / max(1, len(before))),
        refined_iou=float(after.sum() / max(1, len(after))),
        estimate=refined.strength,
    )


def _trained_refiner(folder: RunFolder) -> Refiner:
    if not folder.state().needs_device:
        return load_refiner(folder.read(MODEL), folder.store.uri(folder.key()), folder.plan.precision)
    failure = folder.failure()
    if failure is None:
        raise IncompleteError("Its refiner is not trained. The job `refiner` must come first.")
    error = DivergedError if failure.exit_status == DivergedError.exit_status else IncompleteError
    raise error(f"Its refiner is not trained. {failure.reason}")
