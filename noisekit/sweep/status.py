"""How a sweep's runs are going, as the store has it."""

import heapq
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import NamedTuple

import msgspec

from noisekit.errors import InputError
from noisekit.evaluate import Scores
from noisekit.storage import documents
from noisekit.storage.store import THREADS, Store
from noisekit.sweep import activity
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.run_folder import Failure, RunFolder


class Step(msgspec.Struct, frozen=True):
    step: str  # a run's label; on a cluster also "plan" or "aggregate"
    phase: str
    attempts: int | None  # on a cluster
    percent: int | None
    box_ap: float | None
    mask_ap: float | None
    detail: str  # why it waits, or how it ended
    loss: float | None = None  # over the latest steps
    seconds_left: float | None = None  # of its training
    runs: list[Step] = []  # of a pod that holds several


class Status(msgspec.Struct, frozen=True):
    workflow: str | None  # None for a local sweep
    phase: str
    detail: str
    url: str | None
    schedule: str | None
    steps: list[Step]
    seconds_left: float | None = None  # until the last training ends, if as many go on at once as now


class RunProgress(NamedTuple):
    is_done: bool
    is_running: bool
    step: int
    steps: int
    loss: float | None
    step_seconds: float | None = None  # only while it runs
    failure: Failure | None = None

    @property
    def seconds_left(self) -> float | None:
        return None if self.step_seconds is None else self.step_seconds * (self.steps - self.step)


def progress_of(store: Store, plan: Plan) -> dict[Run, RunProgress]:
    folders = [RunFolder(store, plan, run) for run in plan.jobs]
    with ThreadPoolExecutor(THREADS) as pool:
        return dict(zip(plan.jobs, pool.map(_progress, folders), strict=True))


def _progress(folder: RunFolder) -> RunProgress:
    plan = folder.plan
    steps = plan.refining.trainer.steps if plan.refining and folder.run.arm == "refiner" else plan.recipe.steps
    state = folder.state()
    if not state.needs_device:
        return RunProgress(True, False, steps, steps, _last_loss(folder))
    latest = folder.pulse()
    step = state.step if state.needs_training else steps
    if latest and latest.is_live:
        pulse = latest.state
        return RunProgress(False, True, max(step, pulse.step), steps, pulse.loss, pulse.step_seconds)
    return RunProgress(False, False, step, steps, latest.state.loss if latest else None, failure=folder.failure())


def _last_loss(folder: RunFolder) -> float | None:
    losses = folder.record().losses
    return losses[-1]["loss"] if losses else None


class Job(NamedTuple):
    seconds: float
    not_before: float = 0  # it holds its place until then


def waiting_time(jobs: Iterable[Job], at_once: int) -> float:
    """For jobs that are taken up in their order, so many at a time."""
    free_at = [0.0] * at_once
    for job in jobs:
        heapq.heapreplace(free_at, max(free_at[0], job.not_before) + job.seconds)
    return max(free_at)


def seconds_left(progress: dict[Run, RunProgress], at_once: int | None = None) -> float | None:
    """Runs that wait are taken to be as fast as those that train now."""
    detectors = [each for run, each in progress.items() if run.arm != "refiner" and not each.is_done]
    running = [each for each in detectors if each.is_running]
    paces = [each.step_seconds for each in running if each.step_seconds]
    if not paces:
        return None
    waiting = [each for each in detectors if not each.is_running and (not each.failure or each.failure.may_pass)]
    durations = [(each.step_seconds or fmean(paces)) * (each.steps - each.step) for each in running + waiting]
    return waiting_time(map(Job, durations), at_once or len(running))


def local_status(store: Store, plan: Plan) -> Status:
    progress = progress_of(store, plan)
    at_once = activity.runs_at_once(store, plan.key)
    is_running = at_once > 0 or any(each.is_running for each in progress.values())
    steps = [step_of(RunFolder(store, plan, run), each, is_running) for run, each in progress.items()]
    phase = "Running" if is_running else _ending([step.phase for step in steps])
    done = sum(progress[run].is_done for run in plan.runs)
    detail = f"{done} of {len(plan.runs)} runs are done, in {store.uri()}."
    return Status(None, phase, detail, None, None, steps, seconds_left(progress, at_once))


def _ending(phases: Sequence[str]) -> str:
    if "Failed" in phases:
        return "Failed"
    return "Succeeded" if set(phases) == {"Succeeded"} else "Stopped"


def step_of(folder: RunFolder, progress: RunProgress, sweep_is_running: bool) -> Step:
    if progress.is_done:
        phase = "Succeeded"
    elif progress.is_running:
        phase = "Running"
    elif progress.failure and not (sweep_is_running and progress.failure.may_pass):
        phase = "Failed"
    else:
        phase = "Pending" if sweep_is_running else "Stopped"
    aps = _aps(folder) if progress.is_done else {}
    return Step(
        step=folder.run.label,
        phase=phase,
        attempts=None,
        percent=100 * progress.step // progress.steps,
        box_ap=aps.get("box"),
        mask_ap=aps.get("mask"),
        detail=progress.failure.reason if progress.failure else "",
        loss=progress.loss,
        seconds_left=progress.seconds_left,
    )


def _aps(folder: RunFolder) -> dict[str, float]:
    """Nothing is scored just to be shown."""
    key = folder.key(folder.scores())
    if not folder.store.exists(key):
        return {}
    scores = msgspec.to_builtins(documents.read(folder.store, key, Scores))
    return {kind: of_kind["AP"] for kind, of_kind in scores.items() if of_kind}


def require_idle(store: Store, plan: Plan) -> None:
    """For `stop`, once it has found no `noisekit run` to end."""
    if any(progress.is_running for progress in progress_of(store, plan).values()):
        raise InputError(
            f"Runs of {plan.name} are under way, but not by `noisekit run` of this sweep. For a workflow, give "
            "--namespace in place of --store. Other schedulers have their own way, such as scancel."
        )
