"""Progress: bars on a terminal, and an occasional line in a log."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, Task, TaskID, TextColumn, TimeRemainingColumn

from noisekit.cli.output import PHASES, Log, describe, say
from noisekit.sweep.local import Watcher
from noisekit.sweep.plan import Run
from noisekit.sweep.summary import Preview
from noisekit.sweep.worker import Event


def _bars() -> Progress:
    columns = (TextColumn("{task.description}"), BarColumn(), TextColumn("{task.completed:,}/{task.total:,}"))
    console = Console(stderr=True)
    return Progress(
        *columns,
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        speed_estimate_period=300,
        disable=not console.is_terminal,
    )


def _log(log: Log, task: Task) -> None:
    if task.time_remaining:
        log(task.completed, task.total or 0, f", about {timedelta(seconds=task.time_remaining)} left")


@contextmanager
def one_bar() -> Iterator[Callable[[str, int, int], None]]:
    """For work that has one phase. Nothing is shown until that starts."""
    bars, log = _bars(), Log("")

    def progress(phase: str, done: int, total: int) -> None:
        if not bars.tasks:
            log.what = PHASES[phase]
            bars.add_task(log.what, total=total, completed=done)
            bars.start()
        bars.update(bars.task_ids[0], completed=done)
        if bars.disable:
            _log(log, bars.tasks[0])

    try:
        yield progress
    finally:
        if not bars.disable:
            bars.stop()


class Bars(Watcher):
    def __init__(self) -> None:
        self.bars = _bars()
        self.tasks: dict[tuple[Run, str], TaskID] = {}
        self.steps: dict[str, int] = {}  # done, by run
        self.log, self.lock = Log("training steps"), threading.Lock()

    def planned(self, preview: Preview, at_once: int) -> None:
        for line in [*preview["findings"], describe(preview)]:
            say(line)
        self.steps = {run["digest"]: run["step"] for run in preview["runs"] if run["needs"] in ("train", "resume")}
        total = len(self.steps) * preview["steps"]
        self.overall = self.bars.add_task(
            "all runs", total=total, completed=sum(self.steps.values()), visible=total > 0
        )
        if at_once:
            self.bars.start()

    def happened(self, run: Run, event: Event) -> None:
        with self.lock:
            for key in [key for key in self.tasks if key[0] == run and key[1] != event.phase]:
                self.bars.remove_task(self.tasks.pop(key))
            if event.phase == "retrying" and event.failure:
                say(f"{run.label}: trying again after: {event.failure.reason}")
                return
            if event.phase in ("done", "failed"):
                say(f"{run.label}: {event.phase}")
                return
            if (run, event.phase) not in self.tasks:
                task = self.bars.add_task(f"{run.label} {event.phase}", total=event.total, completed=event.done)
                self.tasks[run, event.phase] = task
            self.bars.update(self.tasks[run, event.phase], completed=event.done)
            if event.phase == "train" and run.digest in self.steps:
                self.steps[run.digest] = event.done
                self.bars.update(self.overall, completed=sum(self.steps.values()))
            if self.bars.disable:
                _log(self.log, self.bars.tasks[0])

    def ended(self) -> None:
        if not self.bars.disable:
            self.bars.stop()
