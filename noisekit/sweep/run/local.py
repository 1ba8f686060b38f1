"""The three steps, on this machine."""

import threading

from noisekit.progress import Phase, Progress
from noisekit.storage.store import Store
from noisekit.sweep.origin import Request
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.prepare import prepare
from noisekit.sweep.preview import Preview, preview
from noisekit.sweep.results.summary import Summary
from noisekit.sweep.run import pool
from noisekit.sweep.run_folder import Failure, preparations, states
from noisekit.trainers.extra import require_training_extra


class _WithTotal(Progress):
    """Passes on each run's progress, and with it that of all the trainings together."""

    def __init__(self, listener: Progress, plan: Plan, work: Preview) -> None:
        self.listener = listener
        runs = zip(plan.runs, work.runs, strict=True)
        self.steps_done = {run.label: row.step for run, row in runs if row.needs_training}
        self.total = len(self.steps_done) * work.steps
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


def run_here(
    request: Request, store: Store, jobs: int | None, checkpoint_seconds: float, progress: Progress
) -> Summary:
    plan, dataset = prepare(request.sweep, store, origin=request.origin)
    work = preview(plan, dataset)
    for line in [*work.findings, work.describe()]:
        progress.note(line)
    failures = _run_what_is_left(store, plan, jobs, checkpoint_seconds, _WithTotal(progress, plan, work))
    from noisekit.sweep.results.aggregate import aggregate  # its libraries take seconds, so the runs start first

    summary, _ = aggregate(store, plan, failures)
    return summary


def _run_what_is_left(
    store: Store, plan: Plan, jobs: int | None, checkpoint_seconds: float, progress: Progress
) -> dict[Run, Failure]:
    waiting = [run for run, state in states(store, plan).items() if state.needs_device]
    if not waiting:
        return {}
    require_training_extra()
    from noisekit.trainers.device import gpu_ids

    waiting = preparations(store, plan, waiting) + waiting
    places = pool.slots(plan, gpu_ids(), jobs)[: len(waiting)]
    return pool.run_all(store, plan, waiting, places, checkpoint_seconds, progress)
