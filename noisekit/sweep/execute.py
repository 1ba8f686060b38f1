"""The second step: one run does whatever it still needs of noise, training, prediction and scoring."""

import importlib.metadata
import platform
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from noisekit import __version__, evaluate
from noisekit.data.coco import CocoFile, encode_coco
from noisekit.data.detections import parse_results
from noisekit.errors import IncompleteError, NoisekitError, StoppedError
from noisekit.evaluate import Scores
from noisekit.noise import Draws, add_noise
from noisekit.sweep import CHECKPOINT_SECONDS, documents
from noisekit.sweep.datasets import Dataset
from noisekit.sweep.plan import read_backbone, require_compatible
from noisekit.sweep.runs import Failure, Record, RunFolder, Timing, new_attempt
from noisekit.sweep.stopping import Stop
from noisekit.train import require_training_extra

MAX_STALLS = 3

Progress = Callable[[str, int, int], None]  # "train" or "predict", how much is done, and of how much


@dataclass(frozen=True)
class Context:
    """Where and how a run executes. None of it is part of the run's digest."""

    scratch: Path
    threads: int | None = None
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    progress: Progress = lambda phase, done, total: None
    stop: Stop = field(default_factory=Stop)
    job: str | None = None  # names whatever retries this run by itself, such as a workflow
    retries: int = 0  # by that job, so far


def execute(folder: RunFolder, context: Context) -> Scores:
    require_compatible(folder.plan)
    attempt, state, started = new_attempt(), folder.state(), time.monotonic()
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
            model, in_steps = (None, 0.0) if state.needs == "predict" else _train(folder, dataset, attempt, context)
            folder.tidy()
            _predict(folder, dataset, model, context)
            if model is not None:
                documents.write(folder.store, folder.key("timing.json"), Timing(time.monotonic() - started, in_steps))
        return score(folder, lambda: dataset.labels("test"))
    except StoppedError:
        raise
    except Exception as error:
        with suppress(NoisekitError):  # the store may be what failed
            folder.note_failure(attempt, Failure.of(error))
        raise


def score(folder: RunFolder, test: Callable[[], CocoFile], *, by_boxes: bool = False) -> Scores:
    """A run's scores on the clean test labels, from its stored predictions if need be. Needs no torch."""
    store, key = folder.store, folder.key(folder.metrics(by_boxes))
    if not store.exists(key):
        require_compatible(folder.plan)
        truth, predictions = test(), folder.key(folder.predictions)
        detections = parse_results(documents.read_bytes(store, predictions), store.uri(predictions), truth)
        scores = evaluate.score(truth.labels.sized_by_boxes() if by_boxes else truth.labels, detections)
        store.create(key, documents.encode(scores if folder.plan.recipe.masks else scores | {"mask": None}))
    return documents.read(store, key, Scores)


class _Supervisor:
    """Reports a training's progress, and uploads its checkpoints while it goes on."""

    def __init__(self, folder: RunFolder, attempt: str, context: Context, first_step: int) -> None:
        self.folder, self.attempt, self.context = folder, attempt, context
        self.steps, self.saved_step, self.saved_at = folder.plan.recipe.steps, first_step, time.monotonic()
        self.uploader = ThreadPoolExecutor(1)
        self.upload: Future[None] | None = None

    def progress(self, step: int) -> None:
        self.context.progress("train", step, self.steps)
        self.context.stop.check()

    def wants_checkpoint(self) -> bool:
        return time.monotonic() - self.saved_at >= self.context.checkpoint_seconds

    def save_checkpoint(self, step: int, data: bytes) -> None:
        self.wait()
        if step > self.saved_step:
            self.upload = self.uploader.submit(self.folder.save_checkpoint, self.attempt, step, data, self.saved_step)
            self.saved_step, self.saved_at = step, time.monotonic()

    def wait(self) -> None:
        if self.upload:
            self.upload.result()


def _train(folder: RunFolder, dataset: Dataset, attempt: str, context: Context) -> tuple[Any, float]:
    """The trained model, or None if another attempt committed first, and this attempt's seconds in steps."""
    from noisekit.train.device import device_name
    from noisekit.train.loop import Task, Training

    plan, run = folder.plan, folder.run
    clean = dataset.load([name for name in dataset.manifest.splits if name != "test"], context.scratch)
    noised = {
        name: replace(split, labels=add_noise(run.make_noise(), split.labels, Draws(run.seed, name)))
        for name, split in clean.items()
    }
    task = Task(
        plan.recipe, run.seed, plan.precision, noised["train"], noised.get("val"), read_backbone(folder.store, plan)
    )
    training = Training(task, folder.latest_checkpoint()[1])
    history, first_step, earlier_seconds = training.history, training.history.step, training.history.seconds
    supervisor = _Supervisor(folder, attempt, context, first_step)
    context.progress("train", first_step, task.recipe.steps)
    with context.stop.deferred():
        try:
            weights = training.run(supervisor)
        finally:
            supervisor.wait()
        record = Record(
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            device=device_name(),
            threads=history.threads,
            versions=_software(),
            resumed_from=first_step,
            train_seconds=history.seconds,
            losses=history.losses,
            scores=history.scores,
        )
        files = {f"{name}.json": encode_coco(split.labels, format=documents.FORMAT) for name, split in noised.items()}
        won = folder.commit(attempt, files | {"weights.safetensors": weights, "run.json": documents.encode(record)})
    return training.model if won else None, history.seconds - earlier_seconds


def _predict(folder: RunFolder, dataset: Dataset, model: Any, context: Context) -> None:
    from noisekit.train.predict import load_model, predict

    plan, test = folder.plan, dataset.load(["test"], context.scratch)["test"]
    if model is None:
        model = load_model(plan.recipe, plan.precision, folder.read("weights.safetensors"))
    detections = predict(model, plan.recipe, test, lambda done: context.progress("predict", done, len(test.pictures)))
    folder.store.create(folder.key(folder.predictions), documents.encode({"annotations": detections.to_results()}))


def _software() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("torch", "mmdet", "numpy", "shapely", "hotcoco")}
    return {"noisekit": __version__, "python": platform.python_version(), **packages}
