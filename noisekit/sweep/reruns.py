"""Scheduled reruns: each adds one seed to those that are complete."""

from itertools import chain, count, islice

from noisekit.datasets.dataset import Dataset
from noisekit.errors import DivergedError
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.planning import make_plan
from noisekit.sweep.run_folder import RunFolder, states
from noisekit.sweep.schema import Sweep
from noisekit.trainers import Precision


def unfinished(store: Store, plan: Plan, *, rerun: bool) -> list[Run]:
    """The runs that need a device. A rerun passes over diverged ones, or it would never reach another seed."""

    def diverged(run: Run) -> bool:
        failure = RunFolder(store, plan, run).failure()
        return failure is not None and failure.exit_status == DivergedError.exit_status

    runs = [run for run, state in states(store, plan).items() if state.needs_device]
    return [run for run in runs if not diverged(run)] if rerun else runs


def next_plan(sweep: Sweep, dataset: Dataset, precision: Precision, max_seeds: int) -> Plan:
    """Every complete seed, and the lowest one that is not complete, of the sweep's own and those after them."""
    further_seeds = count(max(sweep.seeds) + 1)
    seeds = list(islice(chain(sweep.seeds, further_seeds), max_seeds))

    def plan_of(chosen: list[int]) -> Plan:
        return make_plan(sweep.model_copy(update={"seeds": tuple(chosen)}), dataset, precision)

    incomplete = sorted({run.seed for run in unfinished(dataset.store, plan_of(seeds), rerun=True)})
    later = incomplete[1:]
    return plan_of([seed for seed in seeds if seed not in later])
