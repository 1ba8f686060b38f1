"""A local sweep's progress: bars on a terminal, and an occasional line in a log."""

import threading
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from noisekit.cli.output import Log, describe, say
from noisekit.sweep.local import Watcher
from noisekit.sweep.plan import Run
from noisekit.sweep.summary import Preview
from noisekit.sweep.worker import Event


class Bars(Watcher):
    def __init__(self) -> None:
        columns = (TextColumn("{task.description}"), BarColumn(), TextColumn("{task.completed:,}/{task.total:,}"))
        console = Console(stderr=True)
        self.bars = Progress(
            *columns,
            TimeRemainingColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=300,
            disable=not console.is_terminal,
        )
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
            if self.bars.disable and (overall := self.bars.tasks[0]).time_remaining:
                self.log(
                    overall.completed, overall.total or 0, f", about {timedelta(seconds=overall.time_remaining)} left"
                )

    def ended(self) -> None:
        if not self.bars.disable:
            self.bars.stop()
