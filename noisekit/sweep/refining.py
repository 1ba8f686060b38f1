"""A sweep's refiner: the job that trains it, and its use by a run."""

from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np

from noisekit.analysis.curve import Result
from noisekit.analysis.refinement import Outcome, Quality, Refinement, rows
from noisekit.data.annotations import Annotations, box_iou, clip_boxes
from noisekit.data.pictures import Split
from noisekit.errors import DivergedError, IncompleteError
from noisekit.refine.results import Refined, refinable
from noisekit.sweep import documents
from noisekit.sweep.attempt import Context, train_and_commit
from noisekit.sweep.datasets import Dataset
from noisekit.sweep.plan import Run, read_backbone
from noisekit.sweep.runs import RunFolder
from noisekit.sweep.scoring import Scorer

MODEL = "refiner.safetensors"


class _Labels(msgspec.Struct):
    quality: Quality
    boxes: list[list[float]]  # of the objects outside the trusted images


class _Summary(msgspec.Struct):
    quality: Quality


def train_refiner(folder: RunFolder, dataset: Dataset, attempt: str, context: Context) -> None:
    from noisekit.refine.training import Training

    assert folder.plan.refining
    recipe, train = folder.plan.refining.recipe, dataset.load(["train"], context.scratch)["train"]
    trusted = train.with_images(np.isin(np.arange(len(train.pictures)), folder.plan.refining.trusted))
    backbone = read_backbone(folder.store, recipe.backbone)
    training = Training(recipe, trusted, folder.plan.precision, backbone, folder.latest_checkpoint()[1])
    train_and_commit(
        folder,
        attempt,
        context,
        training.history,
        recipe.steps,
        lambda watcher: {MODEL: training.run(watcher).encode()},
    )


def refined(
    folder: RunFolder, name: str, clean: Annotations, noisy: Split, trusted: list[int], context: Context
) -> Split:
    """A split with its untrusted boxes refined. They are stored, so that a resumed run goes on with the same ones."""
    untrusted, key = np.flatnonzero(~np.isin(noisy.labels.image, trusted)), folder.key(f"refined/{name}.json")
    given = noisy.labels.take(untrusted)
    if not folder.store.exists(key):
        found = _refine(folder, replace(noisy, labels=given), context)
        scored, own = refinable(given), np.searchsorted(clean.position, given.position)
        truth = clip_boxes(clean.boxes[own], given.sizes)
        before, after = (box_iou(clip_boxes(boxes, given.sizes), truth)[scored] for boxes in (given.boxes, found.boxes))
        quality = Quality(
            boxes=len(before),
            moved=int(found.moved(given).sum()),
            noisy_iou=float(before.sum() / max(1, len(before))),
            refined_iou=float(after.sum() / max(1, len(after))),
            estimate=found.strength,
        )
        folder.store.create(key, documents.encode(_Labels(quality, found.boxes.tolist())))
    stored = documents.read(folder.store, key, _Labels)
    new = Refined(np.reshape(stored.boxes, (-1, 4)), stored.quality["estimate"]).applied_to(given)
    return replace(noisy, labels=noisy.labels.put(untrusted, new))


def _refine(folder: RunFolder, split: Split, context: Context) -> Refined:
    from noisekit.refine.refiner import Refiner

    assert folder.plan.refining
    source = replace(folder, run=folder.plan.refining.job)
    if source.state().needs_device:
        failure = source.failure()
        error = DivergedError if failure and failure.exit_status == DivergedError.exit_status else IncompleteError
        raise error(
            f"Its refiner is not trained. {failure.reason if failure else 'The job `refiner` must come first.'}"
        )
    refiner = Refiner.decode(source.read(MODEL), folder.store.uri(source.key()), folder.plan.precision)
    return refiner.refine(
        split, weigh=folder.plan.refining.weigh, progress=lambda *done: context.progress("refine", *done)
    )


def refinement(scorer: Scorer, results: Mapping[Run, Result], departures: list[str] | None) -> Refinement | None:
    """The two arms, side by side."""
    if not (own := scorer.plan.refining):
        return None
    arms: dict[str, list[Outcome]] = {"noisy": [], "refined": []}
    for run, result in results.items():
        store, quality = scorer.dataset.store, None
        if run.arm == "refined":
            quality = documents.read(
                store, RunFolder(store, scorer.plan, run).key("refined/train.json"), _Summary
            ).quality
        arms[run.arm].append(Outcome(result, scorer.voc_ap(run), quality))
    return Refinement(
        trusted_images=len(own.trusted), trusted_boxes=own.boxes, levels=rows(**arms), departures=departures
    )
