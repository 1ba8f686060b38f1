"""The second step: one run does whatever it still needs of noise, refinement, training, prediction and scoring."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from noisekit.data.coco import encode_coco, numbered
from noisekit.errors import IncompleteError, NoisekitError, StoppedError
from noisekit.evaluate import Scores
from noisekit.noise import Draws, add_noise
from noisekit.sweep import documents, refining
from noisekit.sweep.attempt import Context, train_and_commit
from noisekit.sweep.datasets import Dataset
from noisekit.sweep.plan import read_backbone, require_compatible
from noisekit.sweep.runs import Failure, RunFolder, Timing, new_attempt
from noisekit.sweep.scoring import Scorer
from noisekit.train import require_training_extra

MAX_STALLS = 3


def execute(folder: RunFolder, context: Context) -> Scores | None:
    """A refiner has no scores."""
    require_compatible(folder.plan)
    attempt, state, started = new_attempt(), folder.state(), time.monotonic()
    is_refiner = folder.run.arm == "refiner"
    try:
        if (
            context.job
            and state.needs_device
            and min(folder.note_start(attempt, context.job, state), context.retries) >= MAX_STALLS
        ):
            raise IncompleteError(
                f"Given up after {MAX_STALLS} attempts without progress. Their logs say why; too little memory is "
                "a common cause, and so are machines that last less than the time between checkpoints."
            )
        dataset = Dataset.open(folder.store, folder.plan.dataset)
        if state.needs_device:
            require_training_extra()
            from noisekit.train import device

            device.prepare(folder.plan.precision, context.threads)
        if state.needs_device and is_refiner:
            refining.train_refiner(folder, dataset, attempt, context)
            folder.tidy()
        elif state.needs_device:
            model, in_steps = (None, 0.0) if state.needs == "predict" else _train(folder, dataset, attempt, context)
            folder.tidy()
            _predict(folder, dataset, model, context)
            if model is not None:
                documents.write(folder.store, folder.key("timing.json"), Timing(time.monotonic() - started, in_steps))
        return None if is_refiner else Scorer(dataset, folder.plan).scores(folder.run)
    except StoppedError:
        raise
    except Exception as error:
        with suppress(NoisekitError):  # the store may be what failed
            folder.note_failure(attempt, Failure.of(error))
        raise


def _train(folder: RunFolder, dataset: Dataset, attempt: str, context: Context) -> tuple[Any, float]:
    """The trained model, or None if another attempt committed first, and this attempt's seconds in steps."""
    from noisekit.train.loop import Task, Training

    plan, run, recipe, splits = folder.plan, folder.run, folder.plan.recipe, {}
    for name, clean in dataset.load(
        [name for name in dataset.manifest.splits if name != "test"], context.scratch
    ).items():
        trusted = plan.refining.trusted if plan.refining and name == "train" else []
        spare = np.isin(clean.labels.image, trusted)
        splits[name] = replace(
            clean, labels=add_noise(plan.noise_at(run.level), clean.labels, Draws(run.seed, name), spare=spare)
        )
        if run.arm == "refined":
            splits[name] = refining.refined(folder, name, clean.labels, splits[name], trusted, context)
    backbone = read_backbone(folder.store, recipe.backbone) if recipe.backbone else None
    task = Task(recipe, run.seed, plan.precision, splits["train"], splits.get("val"), backbone)
    training = Training(task, folder.latest_checkpoint()[1])
    earlier_seconds = training.history.seconds

    def files(supervisor: Any) -> dict[str, bytes]:
        weights = {"weights.safetensors": training.run(supervisor)}
        return weights | {
            f"{name}.json": encode_coco(own.labels, format=documents.FORMAT) for name, own in splits.items()
        }

    won = train_and_commit(folder, attempt, context, training.history, recipe.steps, files)
    return training.model if won else None, training.history.seconds - earlier_seconds


def _predict(folder: RunFolder, dataset: Dataset, model: Any, context: Context) -> None:
    from noisekit.train.predict import load_model, predict

    plan, test = folder.plan, dataset.load(["test"], context.scratch)["test"]
    if model is None:
        model = load_model(plan.recipe, plan.precision, folder.read("weights.safetensors"))
    detections = predict(model, plan.recipe, test, lambda done: context.progress("predict", done, len(test.pictures)))
    results = numbered(test.labels) | {"annotations": detections.to_results()}
    folder.store.create(folder.key(folder.predictions), documents.encode(results))
