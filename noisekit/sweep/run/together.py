"""Several runs in one step, sharing its GPU. One run leaves a large GPU idle for much of each training step."""

from collections.abc import Sequence

from noisekit import limits
from noisekit.errors import NoisekitError
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.run import pool
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.total import WithTotal
from noisekit.sweep.run.worker import Settings
from noisekit.sweep.run_folder import Failure, RunFolder
from noisekit.trainers.extra import require_training_extra

JOINT = "-and-"  # between labels. Argo shows no name that holds a comma or a plus.


def grouped(runs: Sequence[Run], most: int) -> list[str]:
    """A name for each step. Only runs of one level share one, so a sweep with one seed has a step for each level."""
    steps: list[list[Run]] = []
    filling: dict[float, list[Run]] = {}  # by level
    for run in runs:
        if run.level not in filling or len(filling[run.level]) == most:
            filling[run.level] = []
            steps.append(filling[run.level])
        filling[run.level].append(run)
    return [JOINT.join(run.label for run in step) for step in steps]


def find_runs(plan: Plan, names: Sequence[str]) -> list[Run]:
    runs = [plan.find(part) for name in names for part in name.split(JOINT)]
    return list(dict.fromkeys(runs))


def execute_together(store: Store, plan: Plan, runs: list[Run], context: Context) -> dict[Run, Failure]:
    """Each has a process of its own, and so checkpoints, fails and commits on its own. Returns the failures."""
    require_training_extra()
    from noisekit.trainers.device import gpu_ids

    gpus = gpu_ids()
    threads = max(1, (context.threads or limits.asked_threads() or limits.cores()) // len(runs))
    slots = [pool.Slot(threads, gpus[number % len(gpus)] if gpus else None) for number in range(len(runs))]
    states = {run.label: RunFolder(store, plan, run).state() for run in runs}
    steps_done = {label: state.step for label, state in states.items() if state.needs_training}
    progress = WithTotal(context.progress, steps_done, plan.recipe.steps)
    settings = Settings(context.checkpoint_seconds, context.job, context.retries, context.needs_gpu)
    return pool.run_all(store, plan, runs, slots, settings, progress)


def error_for(failures: dict[Run, Failure]) -> NoisekitError:
    """The step is worth another try if any of its runs is."""
    error = NoisekitError(" ".join(f"{run.label}: {failure.reason}" for run, failure in failures.items()))
    error.exit_status = min(failure.exit_status for failure in failures.values())
    return error
