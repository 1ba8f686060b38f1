"""The three steps, on this machine."""

from noisekit.progress import Progress
from noisekit.storage.keys import slug
from noisekit.storage.store import Store
from noisekit.sweep import activity
from noisekit.sweep.origin import Request
from noisekit.sweep.plan import Plan
from noisekit.sweep.prepare import prepare
from noisekit.sweep.preview import preview
from noisekit.sweep.results.summary import Summary
from noisekit.sweep.run import pool
from noisekit.sweep.run.total import WithTotal
from noisekit.sweep.run.worker import Settings
from noisekit.sweep.run_folder import left_to_do
from noisekit.trainers.extra import require_training_extra


def run_here(
    request: Request, store: Store, jobs: int | None, checkpoint_seconds: float | None, progress: Progress
) -> Summary:
    own = activity.LocalSweep(slug(request.sweep.name), request.origin)
    with activity.running(store, own) as running:
        plan, dataset = prepare(request.sweep, store, origin=request.origin)
        work = preview(plan, dataset)
        for line in [*work.findings, work.describe()]:
            progress.note(line)
        running.check()
        failures = {}
        if left := list(left_to_do(store, plan)):
            places = slots_here(plan, jobs, progress)[: len(left)]
            own.plan = plan.key
            own.runs_at_once = len(places)
            running.announce()
            steps_done = {
                run.label: row.step for run, row in zip(plan.runs, work.runs, strict=True) if row.needs_training
            }
            total = WithTotal(progress, steps_done, work.steps)
            failures = pool.run_all(store, plan, left, places, Settings(checkpoint_seconds), total, running.check)
    from noisekit.sweep.results.aggregate import aggregate  # its libraries take seconds, so the runs start first

    summary, _ = aggregate(store, plan, failures)
    return summary


def slots_here(plan: Plan, jobs: int | None, progress: Progress) -> list[pool.Slot]:
    require_training_extra()
    from noisekit.trainers import device

    gpus = device.gpu_ids()
    if not gpus and device.has_idle_gpu():
        progress.note(f"This trains on the CPU, since the GPU cannot be used: {device.gpu_fault()}")
    return pool.slots(plan, gpus, jobs)
