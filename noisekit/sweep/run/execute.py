"""The second step: one run does whatever it still needs of noise, refinement, training, prediction and scoring."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from noisekit.data.annotations import Annotations
from noisekit.data.coco import encode_coco, numbered
from noisekit.data.image_files import Split
from noisekit.datasets.dataset import Dataset
from noisekit.errors import IncompleteError, NoisekitError, StoppedError
from noisekit.evaluate import Scores
from noisekit.noise import Draws, add_noise
from noisekit.storage import documents
from noisekit.storage.store import Store
from noisekit.sweep import starting_weights
from noisekit.sweep.plan import Plan, Run, require_compatible
from noisekit.sweep.results.scoring import Scorer
from noisekit.sweep.run.attempt import Attempt, Context
from noisekit.sweep.run.pulse import pulsing
from noisekit.sweep.run.refining import refine_split, train_refiner
from noisekit.sweep.run_folder import WEIGHTS, Failure, RunFolder, State, Timing
from noisekit.trainers.contract import Task, Trained
from noisekit.trainers.extra import require_training_extra

MAX_STALLS = 3
MAX_STALLS_OF_MACHINES = 8  # with Argo's pauses, long enough for a cluster to replace a bad node


def execute(folder: RunFolder, context: Context) -> Scores | None:
    """A refiner has no scores."""
    state = folder.state()
    require_compatible(folder.plan, trains=state.needs_training)
    attempt = Attempt(folder, replace(context, sends_checkpoints=folder.store.path("") is None))
    try:
        return _execute(attempt, state)
    except StoppedError:
        raise
    except Exception as error:
        with suppress(NoisekitError):  # the store may be what failed
            folder.note_failure(attempt.name, Failure.of(error))
        raise


def _execute(attempt: Attempt, state: State) -> Scores | None:
    folder = attempt.folder
    if state.needs_device:
        _give_up_if_stalled(attempt, state)
        with pulsing(folder, attempt.name, attempt.context.progress) as progress:
            _use_device(replace(attempt, context=replace(attempt.context, progress=progress)), state)
    if folder.run.arm == "refiner":
        return None
    return Scorer(Dataset.open(folder.store, folder.plan.dataset), folder.plan).scores(folder.run)


def _use_device(attempt: Attempt, state: State) -> None:
    folder = attempt.folder
    plan = folder.plan
    started = time.monotonic()
    prepare_device(plan, attempt.context)
    dataset = Dataset.open(folder.store, plan.dataset)
    if plan.refining and folder.run.arm == "refiner":
        train_refiner(attempt, plan.refining, dataset)
        folder.tidy()
        return

    trained = None if state.needs == "predict" else _train(attempt, dataset)
    folder.tidy()
    _predict(attempt, dataset, trained.model if trained else folder.read(WEIGHTS))
    if trained:
        timing = Timing(seconds=time.monotonic() - started, in_steps=trained.seconds)
        documents.write(folder.store, folder.key("timing.json"), timing)


def _give_up_if_stalled(attempt: Attempt, state: State) -> None:
    context = attempt.context
    if not context.job:
        return
    last_failure = attempt.folder.failure()
    stalls = attempt.folder.note_start(attempt.name, context.job, context.retries, state)
    if stalls < (MAX_STALLS_OF_MACHINES if last_failure and last_failure.of_machine else MAX_STALLS):
        return
    if last_failure and not last_failure.may_pass:  # another of the job's runs was worth this retry
        raise IncompleteError(last_failure.reason)
    if last_failure:
        cause = f"The last one said: {last_failure.reason}"
    else:
        cause = context.how_lost or (
            "Their logs say why; common causes are too little memory or disk, and machines that last less than the "
            "time between checkpoints."
        )
    raise IncompleteError(f"Given up after {stalls} attempts without progress. {cause}")


def prepare_device(plan: Plan, context: Context) -> None:
    require_training_extra()
    from noisekit.trainers import device

    device.prepare(plan.precision, context.threads, needs_gpu=context.needs_gpu)


def noised_splits(plan: Plan, run: Run, dataset: Dataset, scratch: Path) -> Iterator[tuple[str, Annotations, Split]]:
    """Every split but the test set: its name, its clean labels, and the split with the run's noise."""
    names = [name for name in dataset.manifest.splits if name != "test"]
    for name, clean in dataset.load(names, scratch).items():
        is_trusted = np.isin(clean.labels.image, plan.trusted_images if name == "train" else [])
        labels = add_noise(plan.noise_at(run.level), clean.labels, Draws(run.seed, name), spare=is_trusted)
        yield name, clean.labels, replace(clean, labels=labels)


def task_for(plan: Plan, run: Run, splits: dict[str, Split], store: Store) -> Task:
    weights_name = plan.recipe.starting_weights
    return Task(
        seed=run.seed,
        precision=plan.precision,
        train=splits["train"],
        val=splits.get("val"),
        starting_weights=starting_weights.read(store, weights_name) if weights_name else None,
    )


def _train(attempt: Attempt, dataset: Dataset) -> Trained | None:
    """None if another attempt committed first."""
    plan = attempt.folder.plan
    run = attempt.folder.run
    splits = {}
    for name, clean, noisy in noised_splits(plan, run, dataset, attempt.context.scratch):
        splits[name] = noisy
        if plan.refining and run.arm == "refined":
            splits[name] = refine_split(attempt, plan.refining, name, clean, noisy)
    task = task_for(plan, run, splits, dataset.store)
    with attempt.context.stop.deferred():
        trained = plan.trainer.train(task, attempt, attempt.context)
        labels = {f"{name}.json": encode_coco(split.labels, format=documents.FORMAT) for name, split in splits.items()}
        counts = attempt.commit(trained, {WEIGHTS: trained.model} | labels)
    return trained if counts else None


def _predict(attempt: Attempt, dataset: Dataset, model: bytes) -> None:
    folder = attempt.folder
    test = dataset.load(["test"], attempt.context.scratch)["test"]
    unlabelled = replace(test, labels=test.labels.take(np.zeros(len(test.labels), bool)))
    detections = folder.plan.trainer.predict(model, folder.plan.precision, unlabelled, attempt.context.progress)
    results = numbered(test.labels) | {"annotations": detections.to_results()}
    folder.store.create(folder.key(folder.predictions), documents.encode(results))
