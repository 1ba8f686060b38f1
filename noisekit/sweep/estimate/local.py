"""An estimate for this machine."""

import time
from statistics import fmean

from noisekit.progress import Progress
from noisekit.storage.store import Store
from noisekit.sweep.estimate import trial
from noisekit.sweep.estimate.rehearsal import rehearse_together
from noisekit.sweep.estimate.totals import Costing, Estimate, Machines, nothing_left
from noisekit.sweep.prepare import prepare
from noisekit.sweep.preview import preview
from noisekit.sweep.run.local import slots_here
from noisekit.sweep.run_folder import left_to_do
from noisekit.sweep.schema import Sweep
from noisekit.sweep.status import Job, waiting_time


def estimate_here(sweep: Sweep, store: Store, jobs: int | None, price: float | None, progress: Progress) -> Estimate:
    folder = trial.new_folder()
    try:
        plan, dataset = trial.prepare(sweep, store, folder)
        started = time.perf_counter()
        work = preview(*prepare(sweep, store, write=False))  # as a run will, now that the data are stored
        planning_seconds = time.perf_counter() - started
        progress.note(work.describe())
        left = left_to_do(store, plan)
        if not left:
            return nothing_left(dataset, plan, planning_seconds, price)
        slots = slots_here(plan, jobs, progress)[: len(left)]
        progress.note(f"Timing a few steps and predictions, with {len(slots)} at once.")
        timings = rehearse_together(store, plan, slots)
    finally:
        trial.discard(store, folder)

    costing = Costing(dataset, plan, timings, checkpoint_seconds=None)
    queue = [
        Job(work.seconds, costing.refiner_seconds if run.arm == "refined" else 0) for run, work in costing.work.items()
    ]
    training = costing.start_seconds + waiting_time(queue, len(slots))
    planning_seconds += fmean(each.torch_seconds for each in timings.rehearsals)
    seconds = planning_seconds + training + costing.report_seconds()
    gpus = len({slot.gpu for slot in slots if slot.gpu})
    runs_a_gpu = -(-len(slots) // max(1, gpus))
    return costing.estimate(Machines(seconds, gpus * training, seconds, len(slots), runs_a_gpu, starts=1), price)
