"""The three steps, on this machine."""

from noisekit.progress import Progress
from noisekit.storage.store import Store
from noisekit.sweep import activity
from noisekit.sweep.origin import Request
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.prepare import prepare
from noisekit.sweep.preview import preview
from noisekit.sweep.results.summary import Summary
from noisekit.sweep.run import pool
from noisekit.sweep.run.total import WithTotal
from noisekit.sweep.run.worker import Settings
from noisekit.sweep.run_folder import Failure, preparations, states
from noisekit.trainers.extra import require_training_extra


def run_here(
    request: Request, store: Store, jobs: int | None, checkpoint_seconds: float | None, progress: Progress
) -> Summary:
    plan, dataset = prepare(request.sweep, store, origin=request.origin)
    work = preview(plan, dataset)
    for line in [*work.findings, work.describe()]:
        progress.note(line)
    steps_done = {run.label: row.step for run, row in zip(plan.runs, work.runs, strict=True) if row.needs_training}
    failures = _run_what_is_left(store, plan, jobs, checkpoint_seconds, WithTotal(progress, steps_done, work.steps))
    from noisekit.sweep.results.aggregate import aggregate  # its libraries take seconds, so the runs start first

    summary, _ = aggregate(store, plan, failures)
    return summary


def _run_what_is_left(
    store: Store, plan: Plan, jobs: int | None, checkpoint_seconds: float | None, progress: Progress
) -> dict[Run, Failure]:
    waiting = [run for run, state in states(store, plan).items() if state.needs_device]
    if not waiting:
        return {}
    waiting = preparations(store, plan, waiting) + waiting
    places = slots_here(plan, jobs, progress)[: len(waiting)]
    with activity.running(store, activity.LocalSweep(plan.key, len(places))) as check:
        return pool.run_all(store, plan, waiting, places, Settings(checkpoint_seconds), progress, check)


def slots_here(plan: Plan, jobs: int | None, progress: Progress) -> list[pool.Slot]:
    require_training_extra()
    from noisekit.trainers import device

    gpus = device.gpu_ids()
    if not gpus and device.has_idle_gpu():
        progress.note(f"This trains on the CPU, since the GPU cannot be used: {device.gpu_fault()}")
    return pool.slots(plan, gpus, jobs)
