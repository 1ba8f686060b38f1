"""Several runs in one step, sharing its GPU. One run leaves a large GPU idle for much of each training step."""

from collections.abc import Sequence

from noisekit import limits
from noisekit.errors import NoisekitError
from noisekit.storage.store import Store
from noisekit.sweep.plan import JOINT, Plan, Run
from noisekit.sweep.run import pool
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.total import WithTotal
from noisekit.sweep.run.worker import Settings
from noisekit.sweep.run_folder import Failure, RunFolder
from noisekit.trainers.extra import require_training_extra


def groups(runs: Sequence[Run], most: int) -> list[list[Run]]:
    """The runs of each step. Only runs of one level share one, so a sweep with one seed has a step for each level."""
    steps: list[list[Run]] = []
    filling: dict[float, list[Run]] = {}  # by level
    for run in runs:
        if run.level not in filling or len(filling[run.level]) == most:
            filling[run.level] = []
            steps.append(filling[run.level])
        filling[run.level].append(run)
    return steps


def grouped(runs: Sequence[Run], most: int) -> list[str]:
    """A name for each step."""
    return [JOINT.join(run.label for run in step) for step in groups(runs, most)]


def find_runs(plan: Plan, names: Sequence[str]) -> list[Run]:
    runs = [plan.find(part) for name in names for part in name.split(JOINT)]
    return list(dict.fromkeys(runs))


def sharing(count: int, threads: int | None) -> list[pool.Slot]:
    """A step's threads and GPUs, divided among so many runs."""
    require_training_extra()
    from noisekit.trainers.device import gpu_ids

    threads = threads or limits.asked_threads() or limits.cores()
    return pool.spread(count, max(1, threads // count), gpu_ids())


def execute_together(store: Store, plan: Plan, runs: list[Run], context: Context) -> dict[Run, Failure]:
    """Each has a process of its own, and so checkpoints, fails and commits on its own. Returns the failures."""
    slots = sharing(len(runs), context.threads)
    states = {run.label: RunFolder(store, plan, run).state() for run in runs}
    steps_done = {label: state.step for label, state in states.items() if state.needs_training}
    progress = WithTotal(context.progress, steps_done, plan.recipe.steps)
    settings = Settings(context.checkpoint_seconds, context.job, context.retries, context.needs_gpu, context.how_lost)
    return pool.run_all(store, plan, runs, slots, settings, progress)


def error_for(failures: dict[Run, Failure]) -> NoisekitError:
    """The step is worth another try if any of its runs is."""
    reasons = " ".join(f"{run.label}: {failure.reason}" for run, failure in failures.items())
    return Failure(reasons, min(failure.exit_status for failure in failures.values())).as_error()
