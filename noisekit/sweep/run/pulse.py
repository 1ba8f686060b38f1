"""What an attempt tells `noisekit status` while it works."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from noisekit.errors import NoisekitError, StoppedError
from noisekit.progress import Phase, Progress
from noisekit.storage import presence
from noisekit.sweep.run_folder import Pulse, RunFolder

WARM_UP_STEPS = 2  # are slower than the rest, and do not count towards the pace


class _Pulsing(Progress):
    def __init__(self, listener: Progress) -> None:
        self.listener = listener
        self.pulse = Pulse()
        self.first_step: int | None = None
        self.warm_at = 0.0

    def update(self, phase: Phase, done: int, total: int, run: str | None = None) -> None:
        self.listener.update(phase, done, total, run)
        if phase != "train":
            return
        if self.first_step is None:
            self.first_step = done
        timed_steps = done - self.first_step - WARM_UP_STEPS
        if timed_steps <= 0:
            self.warm_at = time.monotonic()
        else:
            self.pulse.step_seconds = (time.monotonic() - self.warm_at) / timed_steps
        self.pulse.step = done

    def loss(self, mean: float) -> None:
        self.listener.loss(mean)
        self.pulse.loss = mean

    def note(self, text: str) -> None:
        self.listener.note(text)


@contextmanager
def pulsing(folder: RunFolder, attempt: str, listener: Progress) -> Iterator[Progress]:
    """Yields what the work is to report to. An attempt that is stopped leaves its last pulse behind."""
    progress = _Pulsing(listener)
    key = folder.pulse_key(attempt)
    try:
        with presence.present(folder.store, key, lambda: progress.pulse):
            yield progress
    except StoppedError:
        with suppress(NoisekitError):
            presence.write(folder.store, key, progress.pulse, lasts=0)
        raise
