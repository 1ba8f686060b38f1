"""The second step: one run does whatever it still needs of noise, refinement, training, prediction and scoring."""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from noisekit.data.coco import encode_coco, numbered
from noisekit.data.image_files import Split
from noisekit.datasets.dataset import Dataset
from noisekit.errors import IncompleteError, NoisekitError, StoppedError
from noisekit.evaluate import Scores
from noisekit.noise import Draws, add_noise
from noisekit.storage import documents
from noisekit.sweep import starting_weights
from noisekit.sweep.plan import require_compatible
from noisekit.sweep.results.scoring import Scorer
from noisekit.sweep.run.attempt import Attempt, Context
from noisekit.sweep.run.refining import refine_split, train_refiner
from noisekit.sweep.run_folder import Failure, RunFolder, State, Timing
from noisekit.trainers.contract import Task, Trained
from noisekit.trainers.extra import require_training_extra

MAX_STALLS = 3
WEIGHTS = "weights.safetensors"


def execute(folder: RunFolder, context: Context) -> Scores | None:
    """A refiner has no scores."""
    state = folder.state()
    require_compatible(folder.plan, trains=state.needs_training)
    attempt = Attempt(folder, context)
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
    plan = folder.plan
    started = time.monotonic()
    if state.needs_device:
        _give_up_if_stalled(attempt, state)
        _prepare_device(attempt)
    dataset = Dataset.open(folder.store, plan.dataset)

    if plan.refining and folder.run.arm == "refiner":
        if state.needs_device:
            train_refiner(attempt, plan.refining, dataset)
            folder.tidy()
        return None

    if state.needs_device:
        trained = None if state.needs == "predict" else _train(attempt, dataset)
        folder.tidy()
        _predict(attempt, dataset, trained.model if trained else folder.read(WEIGHTS))
        if trained:
            timing = Timing(seconds=time.monotonic() - started, in_steps=trained.seconds)
            documents.write(folder.store, folder.key("timing.json"), timing)
    return Scorer(dataset, plan).scores(folder.run)


def _give_up_if_stalled(attempt: Attempt, state: State) -> None:
    context = attempt.context
    if not context.job:
        return
    last_failure = attempt.folder.failure()
    stalls = attempt.folder.note_start(attempt.name, context.job, context.retries, state)
    if stalls < MAX_STALLS:
        return
    cause = (
        "Their logs say why; too little memory is a common cause, and so are machines that last less than the time "
        "between checkpoints."
    )
    if last_failure:
        if not last_failure.may_pass:  # another of the job's runs was worth this retry
            raise IncompleteError(last_failure.reason)
        cause = f"The last one said: {last_failure.reason}"
    raise IncompleteError(f"Given up after {MAX_STALLS} attempts without progress. {cause}")


def _prepare_device(attempt: Attempt) -> None:
    require_training_extra()
    from noisekit.trainers import device

    device.prepare(attempt.folder.plan.precision, attempt.context.threads, needs_gpu=attempt.context.needs_gpu)


def _noised_splits(attempt: Attempt, dataset: Dataset) -> dict[str, Split]:
    """What the run learns from: every split but the test set, noised, and in the refined arm then refined."""
    plan = attempt.folder.plan
    run = attempt.folder.run
    names = [name for name in dataset.manifest.splits if name != "test"]
    splits = {}
    for name, clean in dataset.load(names, attempt.context.scratch).items():
        is_trusted = np.isin(clean.labels.image, plan.trusted_images if name == "train" else [])
        labels = add_noise(plan.noise_at(run.level), clean.labels, Draws(run.seed, name), spare=is_trusted)
        splits[name] = replace(clean, labels=labels)
        if plan.refining and run.arm == "refined":
            splits[name] = refine_split(attempt, plan.refining, name, clean.labels, splits[name])
    return splits


def _train(attempt: Attempt, dataset: Dataset) -> Trained | None:
    """None if another attempt committed first."""
    plan = attempt.folder.plan
    splits = _noised_splits(attempt, dataset)
    weights_name = plan.recipe.starting_weights
    task = Task(
        seed=attempt.folder.run.seed,
        precision=plan.precision,
        train=splits["train"],
        val=splits.get("val"),
        starting_weights=starting_weights.read(dataset.store, weights_name) if weights_name else None,
    )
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
