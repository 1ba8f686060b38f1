"""Progress: bars on a terminal, and an occasional line in a log."""

import threading
import time
from datetime import timedelta
from typing import Self

from rich import progress as bars
from rich.console import Console

from noisekit.cli.output import say
from noisekit.progress import SILENT, Phase, Progress

LOG_SECONDS = 30  # between lines, where there is no terminal
QUIET_SECONDS = 3  # quicker work gets no line
COUNTED: dict[Phase, str] = {
    "download": "files downloaded",
    "forecast": "levels",
    "refine": "boxes refined",
    "train": "training steps",
    "predict": "test images",
}


class Display(Progress):
    """A bar for the command, and one for each run that is under way. `listener` is told of updates too."""

    def __init__(self, listener: Progress = SILENT) -> None:
        self.listener = listener
        console = Console(stderr=True)
        self.bars = bars.Progress(
            bars.TextColumn("{task.description}"),
            bars.BarColumn(),
            bars.TextColumn("{task.completed:,}/{task.total:,}"),
            bars.TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=300,
            disable=not console.is_terminal,
        )
        self.tasks: dict[str | None, tuple[Phase, bars.TaskID]] = {}  # by run
        self.next_line_at: float | None = None
        self.lock = threading.RLock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.bars.disable:
            self.bars.stop()

    def update(self, phase: Phase, done: int, total: int, run: str | None = None) -> None:
        self.listener.update(phase, done, total, run)
        with self.lock:
            if run not in self.tasks or self.tasks[run][0] != phase:
                self._start(phase, done, total, run)
            _, task = self.tasks[run]
            self.bars.update(task, completed=done)
            if self.bars.disable and run is None:
                self._log(task)

    def end(self, run: str | None) -> None:
        with self.lock:
            if run in self.tasks:
                _, task = self.tasks.pop(run)
                self.bars.remove_task(task)

    def note(self, text: str) -> None:
        say(text)

    def _start(self, phase: Phase, done: int, total: int, run: str | None) -> None:
        self.end(run)
        description = f"{run} {phase}" if run else COUNTED[phase]
        self.tasks[run] = phase, self.bars.add_task(description, total=total, completed=done)
        self.bars.start()

    def _log(self, task_id: bars.TaskID) -> None:
        now = time.monotonic()
        self.next_line_at = self.next_line_at or now + QUIET_SECONDS
        if now < self.next_line_at:
            return
        self.next_line_at = now + LOG_SECONDS
        (task,) = (each for each in self.bars.tasks if each.id == task_id)
        left = f", about {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
        say(f"{task.completed:,.0f} of {task.total:,.0f} {task.description}{left}")
