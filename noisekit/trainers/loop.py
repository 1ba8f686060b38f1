"""The one loop, for detectors and refiners. On a CPU, a resumed training equals an unbroken one, bit for bit."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch

from noisekit.errors import GpuMemoryError, StoppedError
from noisekit.trainers import cadence, checkpoint
from noisekit.trainers.contract import Checkpoints, Control, Trained
from noisekit.trainers.device import resume_threads
from noisekit.trainers.history import History

Pause = Callable[[], None]  # long work between steps calls it often; it raises StoppedError if training is to stop


class Training(ABC):
    """A network and its optimizer, somewhere between the first step and the last."""

    def __init__(self, network: torch.nn.Module, optimizer: torch.optim.Optimizer, steps: int) -> None:
        self.network = network
        self.optimizer = optimizer
        self.steps = steps
        self.history = History(torch.get_num_threads())
        self.kept: checkpoint.Weights = {}  # the weights of an earlier step, if those are to be the result

    def to_checkpoint(self) -> bytes:
        return checkpoint.encode(self.network, self.optimizer, self.kept, self.history)

    def restore(self, data: bytes) -> None:
        self.kept, self.history = checkpoint.restore(data, self.network, self.optimizer)
        resume_threads(self.history.threads)

    @abstractmethod
    def step(self) -> None:
        """Take the next step, which depends only on the seed and its number, and record it in `history`."""

    def between_steps(self, pause: Pause) -> None:
        """Work such as scoring. It is called again after a resume, so it must know what it has done."""
        return

    @abstractmethod
    def finish(self, pause: Pause) -> bytes:
        """The trained model."""


class _Uploader:
    """Saves checkpoints in the background, one at a time, while training goes on."""

    def __init__(self, training: Training, checkpoints: Checkpoints, control: Control) -> None:
        self.training = training
        self.checkpoints = checkpoints
        self.control = control
        self.saved_step = training.history.step
        self.started_at = time.monotonic()
        self.saved_at = self.started_at
        self.interval: float = cadence.LEAST_SECONDS
        self.thread = ThreadPoolExecutor(1)
        self.upload: Future[None] | None = None

    @property
    def is_due(self) -> bool:
        asked = self.control.checkpoint_seconds
        return time.monotonic() - self.saved_at >= (self.interval if asked is None else asked)

    def save(self) -> None:
        paused_at = time.monotonic()
        self.wait()
        step = self.training.history.step
        if step > self.saved_step:
            data = self.training.to_checkpoint()
            self.upload = self.thread.submit(self.checkpoints.save, step, data, self.saved_step)
            self.saved_step = step
            self.saved_at = time.monotonic()
            pause = self.saved_at - paused_at
            uptime = self.saved_at - self.started_at
            self.interval = cadence.interval(len(data), pause, uptime, is_sent=self.control.sends_checkpoints)

    def wait(self) -> None:
        if self.upload:
            self.upload.result()


def run(training: Training, checkpoints: Checkpoints, control: Control) -> Trained:
    """Train from the latest checkpoint to the end. Call it within `control.stop.deferred()`."""
    if saved := checkpoints.latest():
        training.restore(saved)
    del saved  # it may be a gigabyte
    history = training.history
    first_step = history.step
    earlier_seconds = history.seconds
    uploader = _Uploader(training, checkpoints, control)

    def pause() -> None:
        if history.losses:
            control.progress.loss(history.losses[-1]["loss"])
        control.progress.update("train", history.step, training.steps)
        control.stop.check()

    try:
        pause()
        training.between_steps(pause)
        while history.step < training.steps:
            started = time.perf_counter()
            training.step()
            history.seconds += time.perf_counter() - started
            pause()
            training.between_steps(pause)
            if uploader.is_due and history.step < training.steps:
                uploader.save()
        model = training.finish(pause)
    except StoppedError, GpuMemoryError:  # both leave the training as it was after a step
        uploader.save()
        raise
    finally:
        uploader.wait()
    return Trained(model, history, resumed_from=first_step, seconds=history.seconds - earlier_seconds)
