"""From the timings of a rehearsal to what the rest of a sweep will take."""

from statistics import fmean
from typing import NamedTuple

import msgspec

from noisekit.analysis.audit.acceptance import sensitivity
from noisekit.datasets.dataset import Dataset
from noisekit.sweep import starting_weights
from noisekit.sweep.estimate.rehearsal import Rehearsal, Timings
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.run_folder import State, left_to_do
from noisekit.trainers import cadence
from noisekit.units import in_bytes

# The report's own work, which is not rehearsed: imports, fits and charts.
REPORT_SECONDS = 5
REPORT_SECONDS_A_CLASS = 0.3
SHEET_FORECASTS = 8  # about as many as an acceptance sheet takes
CHECKPOINTS_KEPT = 2


class Estimate(msgspec.Struct, kw_only=True):
    """All of it is for what is not yet done."""

    name: str
    runs: int
    seconds: float  # of waiting
    hours: float  # the same
    cost: float | None  # at the price of a GPU's hour, or without GPUs of a machine's
    device: str | None = None  # None if no run needs one
    runs_left: int = 0
    runs_at_once: int = 0
    step_seconds: float | None = None
    gpu_hours: float = 0
    machine_hours: float = 0  # of this machine, or of the training pods
    gpu_memory_bytes: int = 0  # that the runs on one GPU hold together
    scratch_bytes: int = 0  # on each machine's own disk
    stored_bytes: int = 0  # that stay in the store
    checkpoint_bytes: int = 0  # that are there as well while runs train
    download_bytes: int = 0
    upload_bytes: int = 0
    notices: list[str] = []


class Work(NamedTuple):
    """What one run still takes, in a process that is ready for it."""

    seconds: float
    stored_bytes: int
    checkpoint_bytes: int  # of one
    checkpoints: int


class Machines(NamedTuple):
    """What follows from how the runs are laid out on a laptop or a cluster."""

    seconds: float
    gpu_seconds: float
    machine_seconds: float
    runs_at_once: int
    runs_a_gpu: int
    starts: int  # of a machine, each of which fetches the images


class Costing:
    def __init__(self, dataset: Dataset, plan: Plan, timings: Timings, checkpoint_seconds: float | None) -> None:
        self.dataset = dataset
        self.plan = plan
        self.timings = timings
        self.checkpoint_seconds = checkpoint_seconds
        self.is_remote = dataset.store.path("") is None
        self.work = {run: self._work(run, state) for run, state in left_to_do(dataset.store, plan).items()}

    @property
    def start_seconds(self) -> float:
        """From a machine's start until its processes are ready."""
        ready = fmean(each.torch_seconds + each.import_seconds for each in self.timings.rehearsals)
        return self.timings.staging_seconds + ready

    def _work(self, run: Run, state: State) -> Work:
        works = [self._work_by(rehearsal, run, state) for rehearsal in self.timings.rehearsals]
        return works[0]._replace(seconds=fmean(work.seconds for work in works))

    def _work_by(self, rehearsal: Rehearsal, run: Run, state: State) -> Work:
        refining = self.plan.refining
        splits = self.dataset.manifest.splits
        if refining and rehearsal.refiner and run.arm == "refiner":
            pace = rehearsal.refiner
            steps = refining.trainer.steps
            seconds = rehearsal.load_seconds
            stored_bytes = 0
        else:
            pace = rehearsal.detector
            steps = self.plan.recipe.steps
            seconds = rehearsal.load_seconds + len(splits["test"].members) * pace.item_seconds + rehearsal.scoring.score
            stored_bytes = rehearsal.prediction_bytes
        if not state.needs_training:
            return Work(seconds, stored_bytes, 0, 0)

        if rehearsal.refiner and run.arm == "refined" and state.needs == "train":
            counts = [sum(sizes) for name in splits.keys() - {"test"} for sizes in splits[name].size_counts.values()]
            seconds += sum(counts) * rehearsal.refiner.item_seconds
        training = (steps * pace.step_seconds + pace.other_seconds) * (1 - state.step / steps)
        if self.checkpoint_seconds:
            checkpoints = int(training // self.checkpoint_seconds)
        else:
            size = pace.checkpoint_bytes
            checkpoints = cadence.count(training, size, pace.checkpoint_seconds, is_sent=self.is_remote)
        stored_bytes += pace.model_bytes + (0 if run.arm == "refiner" else rehearsal.label_bytes)
        seconds += pace.start_seconds + training + checkpoints * pace.checkpoint_seconds
        seconds += stored_bytes * rehearsal.seconds_a_byte_stored
        return Work(seconds, stored_bytes, pace.checkpoint_bytes, checkpoints)

    def report_seconds(self) -> float:
        plan = self.plan
        seconds = plain_report_seconds(self.dataset)
        scoring = self.timings.rehearsals[0].scoring
        runs = [run for run in self.work if run.arm != "refiner"]
        seconds += len(runs) * scoring.resample
        clean_runs = sum(run.level == 0 and run.arm == "noisy" for run in runs)
        levels = len(plan.levels) + len(plan.forecast_levels)
        if scoring.displace and levels > 1:
            a_level = scoring.displace + scoring.score + (scoring.resample if plan.forecast_levels else 0)
            seconds += clean_runs * levels * a_level
        if clean_runs and len(plan.seeds) > 1:
            share = min(1, sensitivity.MOST_IMAGES / len(self.dataset.manifest.splits["test"].members))
            seconds += SHEET_FORECASTS * share * (scoring.displace + scoring.score)
        return seconds

    @property
    def refiner_seconds(self) -> float:
        return sum(work.seconds for run, work in self.work.items() if run.arm == "refiner")

    def estimate(self, machines: Machines, price: float | None) -> Estimate:
        rehearsals = self.timings.rehearsals
        works = list(self.work.values())
        stored_bytes = sum(work.stored_bytes for work in works)
        sizes = sorted(
            (min(CHECKPOINTS_KEPT, work.checkpoints) * work.checkpoint_bytes for work in works), reverse=True
        )
        sent_bytes = stored_bytes + sum(work.checkpoints * work.checkpoint_bytes for work in works)
        image_bytes = self.dataset.image_bytes() if self.is_remote else 0
        backbone_bytes = starting_weights.size(self.dataset.store, self.plan.recipe.starting_weights)
        fetched_bytes = machines.starts * image_bytes + len(works) * (backbone_bytes + rehearsals[0].label_bytes)
        paid_hours = (machines.gpu_seconds or machines.machine_seconds) / 3600
        return Estimate(
            name=self.plan.name,
            device=rehearsals[0].device,
            runs=len(self.plan.runs),
            runs_left=sum(run.arm != "refiner" for run in self.work),
            runs_at_once=machines.runs_at_once,
            step_seconds=fmean(each.detector.step_seconds for each in rehearsals),
            seconds=machines.seconds,
            hours=machines.seconds / 3600,
            gpu_hours=machines.gpu_seconds / 3600,
            machine_hours=machines.machine_seconds / 3600,
            cost=None if price is None else price * paid_hours,
            gpu_memory_bytes=machines.runs_a_gpu * max(each.gpu_bytes for each in rehearsals),
            scratch_bytes=image_bytes,
            stored_bytes=stored_bytes,
            checkpoint_bytes=sum(sizes[: machines.runs_at_once]),
            download_bytes=fetched_bytes if self.is_remote else 0,
            upload_bytes=sent_bytes if self.is_remote else 0,
            notices=_notices(rehearsals),
        )


def _notices(rehearsals: list[Rehearsal]) -> list[str]:
    if not any(each.found_gpu_full for each in rehearsals):
        return []
    held = in_bytes(max(each.gpu_bytes for each in rehearsals))
    return [
        f"The GPU ran out of memory when a run held {held}. Such steps are done again in a slower way. Put fewer runs "
        "on a GPU, or take a larger one."
    ]


def plain_report_seconds(dataset: Dataset) -> float:
    return REPORT_SECONDS + REPORT_SECONDS_A_CLASS * len(dataset.manifest.classes)


def nothing_left(dataset: Dataset, plan: Plan, seconds: float, price: float | None) -> Estimate:
    """For a sweep that needs only its report. `seconds` are spent before that."""
    seconds += plain_report_seconds(dataset)
    return Estimate(
        name=plan.name,
        runs=len(plan.runs),
        seconds=seconds,
        hours=seconds / 3600,
        cost=None if price is None else 0,
    )
