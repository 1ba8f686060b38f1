"""The progress of several runs together."""

import threading

from noisekit.progress import Phase, Progress


class WithTotal(Progress):
    """Passes on each run's progress, and with it that of all the trainings together."""

    def __init__(self, listener: Progress, steps_done: dict[str, int], steps: int) -> None:
        """`steps_done` is by label, for the runs that have some of their `steps` left."""
        self.listener = listener
        self.steps_done = steps_done
        self.total = len(steps_done) * steps
        self.lock = threading.Lock()

    def update(self, phase: Phase, done: int, total: int, run: str | None = None) -> None:
        with self.lock:
            if run in self.steps_done and phase == "train":
                self.steps_done[run] = done
                self.listener.update("train", sum(self.steps_done.values()), self.total)
            self.listener.update(phase, done, total, run)

    def end(self, run: str) -> None:
        self.listener.end(run)

    def note(self, text: str) -> None:
        self.listener.note(text)
