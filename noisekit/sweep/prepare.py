"""The first step: check a sweep's data, and put it and the plan in the store."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import msgspec

from noisekit.datasets import ingest
from noisekit.datasets.dataset import Dataset
from noisekit.storage.store import Store
from noisekit.sweep import activity, lookup, reruns, starting_weights
from noisekit.sweep.origin import Origin
from noisekit.sweep.plan import Plan, save_plan
from noisekit.sweep.planning import make_plan
from noisekit.sweep.schema import Sweep
from noisekit.trainers import Precision
from noisekit.trainers.extra import require_training_extra

STORE_FOLDERS = ("activity", "backbones", "copies", "datasets", "images", "names", "runs", "sources", "sweeps")


def prepare(
    sweep: Sweep,
    store: Store,
    *,
    origin: Origin | None = None,
    write: bool = True,
    precision: Precision | None = None,
    max_seeds: int = 0,
) -> tuple[Plan, Dataset]:
    """Precision is the sweep's, else `precision`, else that of this machine's device.

    With `max_seeds`, the plan is that of a scheduled rerun. Without `write`, the store is left as it was.
    """
    precision = precision_for(sweep, precision)
    with writing(store) if write else nullcontext():
        dataset = ingest.resolve(sweep.dataset, store, write=write)
        if max_seeds:
            plan = reruns.next_plan(sweep, dataset, precision, max_seeds)
        else:
            plan = make_plan(sweep, dataset, precision)
        if origin:
            plan = msgspec.structs.replace(plan, project=origin.project)
        if write:
            starting_weights.stage(store, sweep)
            save_plan(store, plan)
            if origin:
                lookup.note_origin(store, plan, origin)
    return plan, dataset


@contextmanager
def writing(store: Store) -> Iterator[None]:
    """For whatever puts a sweep's data in a store. That must be referred to by the time that this ends."""
    store.require_safe_commits()
    for folder in STORE_FOLDERS:
        store.tidy(folder)
    with activity.planning(store):
        yield


def precision_for(sweep: Sweep, of_machines: Precision | None) -> Precision:
    if sweep.precision != "auto":
        return sweep.precision
    return of_machines or _native_precision()


def _native_precision() -> Precision:
    require_training_extra()
    from noisekit.trainers.device import native_precision

    return native_precision()
