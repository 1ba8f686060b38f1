"""A plan that is only to be timed. It is kept apart, so that the sweep's name still means its last results."""

import secrets

import msgspec

from noisekit.datasets import ingest
from noisekit.datasets.dataset import Dataset
from noisekit.storage import documents
from noisekit.storage.store import Store
from noisekit.sweep import ESTIMATES, starting_weights
from noisekit.sweep.plan import Plan
from noisekit.sweep.planning import make_plan
from noisekit.sweep.prepare import precision_for, writing
from noisekit.sweep.schema import Sweep
from noisekit.trainers import Precision


def new_folder() -> str:
    return f"{ESTIMATES}/{secrets.token_hex(8)}"


def prepare(sweep: Sweep, store: Store, folder: str, precision: Precision | None = None) -> tuple[Plan, Dataset]:
    """The data are stored as for a run, which then finds them there."""
    precision = precision_for(sweep, precision)
    with writing(store):
        dataset = ingest.resolve(sweep.dataset, store)
        plan = msgspec.structs.replace(make_plan(sweep, dataset, precision), folder=folder)
        starting_weights.stage(store, sweep)
        documents.write(store, plan.key, plan)
    return plan, dataset


def discard(store: Store, folder: str) -> None:
    store.delete(f"{folder}/{name}" for name in store.list(folder))
    store.remove_empty(folder)
