"""One attempt at a training, of a detector or of a refiner: its checkpoints, and its commit."""

import importlib.metadata
import platform
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from noisekit import __version__
from noisekit.sweep import CHECKPOINT_SECONDS, documents
from noisekit.sweep.runs import Record, RunFolder
from noisekit.sweep.stopping import Stop

if TYPE_CHECKING:
    from noisekit.train.checkpoint import History, Supervisor

Progress = Callable[[str, int, int], None]  # "refine", "train" or "predict", how much is done, and of how much


@dataclass(frozen=True)
class Context:
    """Where and how a run executes. None of it is part of the run's digest."""

    scratch: Path = Path()
    threads: int | None = None
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    progress: Progress = lambda phase, done, total: None
    stop: Stop = field(default_factory=Stop)
    job: str | None = None  # names whatever retries this run by itself, such as a workflow
    retries: int = 0  # by that job, so far


class Uploader:
    """Reports a training's progress, and saves its checkpoints while it goes on."""

    def __init__(self, save: Callable[[int, bytes, int], None], context: Context, first_step: int, steps: int) -> None:
        """`save` takes a step, its checkpoint, and the step of the checkpoint before."""
        self.save, self.context = save, context
        self.steps, self.saved_step, self.saved_at = steps, first_step, time.monotonic()
        self.thread = ThreadPoolExecutor(1)
        self.upload: Future[None] | None = None
        context.progress("train", first_step, steps)

    def progress(self, step: int) -> None:
        self.context.progress("train", step, self.steps)
        self.context.stop.check()

    def wants_checkpoint(self) -> bool:
        return time.monotonic() - self.saved_at >= self.context.checkpoint_seconds

    def save_checkpoint(self, step: int, data: bytes) -> None:
        self.wait()
        if step > self.saved_step:
            self.upload = self.thread.submit(self.save, step, data, self.saved_step)
            self.saved_step, self.saved_at = step, time.monotonic()

    def wait(self) -> None:
        if self.upload:
            self.upload.result()


def train_and_commit(
    folder: RunFolder,
    attempt: str,
    context: Context,
    history: "History",
    steps: int,
    run: Callable[["Supervisor"], dict[str, bytes]],
) -> bool:
    """`run` trains, and returns the files to commit. Returns whether this attempt is the one that counts."""
    from noisekit.train.device import device_name

    first_step = history.step
    uploader = Uploader(lambda *checkpoint: folder.save_checkpoint(attempt, *checkpoint), context, first_step, steps)
    with context.stop.deferred():
        try:
            files = run(uploader)
        finally:
            uploader.wait()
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
        return folder.commit(attempt, files | {"run.json": documents.encode(record)})


def _software() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in ("torch", "mmdet", "numpy", "shapely", "hotcoco")}
    return {"noisekit": __version__, "python": platform.python_version(), **packages}
