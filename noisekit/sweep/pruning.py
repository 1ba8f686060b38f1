"""Deleting what no sweep refers to. It touches only keys of the forms that noisekit writes."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import NamedTuple

import msgspec

from noisekit.datasets import ingest
from noisekit.storage import presence
from noisekit.storage.store import THREADS, Store
from noisekit.sweep import ESTIMATES, activity, lookup, requests, starting_weights
from noisekit.sweep.inventory import Inventory
from noisekit.sweep.plan import Plan, load_plan
from noisekit.trainers import backbones

DAY = 24 * 3600
QUEUED_SECONDS = 14 * DAY  # for so long, an unfinished plan's pods may still be waiting
DIGEST = "[0-9a-f]{20}"
# What each kind of thing is called, and its keys. The first group names the thing.
KINDS = {
    "runs": re.compile(rf"(runs/{DIGEST})/.+"),
    "datasets": re.compile(rf"(datasets/{DIGEST})/.+"),
    "image shards": re.compile(rf"(images/{DIGEST})\.(?:tar|json)"),
    "thumbnails": re.compile(rf"(copies/\d+/signatures/{DIGEST})\.json"),
    "starting weights": re.compile(r"(backbones/[0-9a-f]{64})\.safetensors"),
    "plans and their reports": re.compile(rf"(sweeps/[a-z0-9-]+/{DIGEST})/.+"),
    "notes of ended commands": re.compile(rf"({ESTIMATES}/[0-9a-f]+|{activity.FOLDER}/\w+/[0-9a-f]+)[/.].+"),
}
LEFTOVERS = "leftovers in finished runs"
# Each says that the rest of its thing is whole. They go first, so that a prune which is cut short leaves nothing half.
MARKS = re.compile(r".*/(done|dataset|plan)\.json|images/.*\.json")


class Unused(msgspec.Struct):
    kind: str
    path: str
    files: int
    bytes: int
    about: str  # for a plan, enough to know it by


class Pruned(msgspec.Struct):
    store: str
    deleted: bool
    unused: list[Unused]
    bytes: int
    superseded_plans: list[str]  # that are kept, and that --superseded would delete
    superseded_bytes: int  # that this would free as well


class _Thing(NamedTuple):
    kind: str
    path: str


def prune(store: Store, *, superseded: bool, delete: bool) -> Pruned:
    """Every plan is kept with all that it needs, or with `superseded` only the latest from each sweep file."""
    with activity.pruning(store) if delete else nullcontext():
        inventory = Inventory(store)
        replaced = [plan for plan in inventory.plans if _is_superseded(inventory, plan)]
        current = [plan for plan in inventory.plans if plan not in replaced]
        most = _unused(inventory, current)
        unused = most if superseded or not replaced else _unused(inventory, inventory.plans)
        if delete:
            _delete(store, unused)
    about = {plan.folder: _about(inventory, plan) for plan in replaced}
    rows = [
        Unused(*thing, len(keys), inventory.size(keys), about.get(thing.path, ""))
        for thing, keys in sorted(unused.items())
    ]
    freed = sum(row.bytes for row in rows)
    kept = [] if superseded else [plan.key for plan in replaced]
    return Pruned(store.uri(), delete, rows, freed, kept, sum(map(inventory.size, most.values())) - freed)


def _about(inventory: Inventory, plan: Plan) -> str:
    levels = ", ".join(f"{level:g}" for level in plan.levels)
    return (
        f"{inventory.planned_at(plan):%Y-%m-%d}: {plan.recipe_name}, {plan.recipe.steps:,} steps; {plan.noise} at "
        f"{levels}; {inventory.runs_done(plan)} of {len(plan.runs)} runs done"
    )


def _is_superseded(inventory: Inventory, plan: Plan) -> bool:
    if plan.key in inventory.latest or inventory.is_running(plan):
        return False
    versions = inventory.versions_of(plan)
    if not any(inventory.is_finished(other) for other in versions if other.key in inventory.latest):
        return False  # a try that was abandoned replaces nothing
    has_report = f"{plan.folder}/summary.json" in inventory.entries  # so its workflow or its command has ended
    return has_report or time.time() - inventory.entries[plan.key].modified > QUEUED_SECONDS


def _unused(inventory: Inventory, plans: list[Plan]) -> dict[_Thing, list[str]]:
    """The keys of each thing that can go, if these plans stay."""
    plans = [*plans, *_trial_plans(inventory)]
    needed = set().union(*map(inventory.keys_of, plans), _needed_by_others(inventory))
    things: dict[_Thing, list[str]] = {}
    for key in inventory.entries.keys() - needed:
        for kind, pattern in KINDS.items():
            if match := pattern.fullmatch(key):
                things.setdefault(_Thing(kind, match[1]), []).append(key)
    things = {thing: keys for thing, keys in things.items() if not _is_in_use(inventory, thing, keys)}
    for plan in plans:
        things |= dict(_leftovers(inventory, plan))
    return things


def _trial_plans(inventory: Inventory) -> list[Plan]:
    """Of estimates that may still be under way."""
    keys = [key for key in inventory.entries if re.fullmatch(rf"{ESTIMATES}/\w+/plan\.json", key)]
    return [load_plan(inventory.store, key) for key in keys if time.time() - inventory.entries[key].modified < DAY]


def _needed_by_others(inventory: Inventory) -> set[str]:
    """Datasets that have names, and what a workflow that has not yet planned, or a schedule, will look for."""
    store = inventory.store
    datasets = set(ingest.named_datasets(store))
    weights = set(backbones.BACKBONES)  # a cluster may have no way to download them again
    for key in filter(requests.is_key, inventory.entries):
        sweep = requests.find_request(store, key).sweep
        datasets.add(sweep.dataset.name or "")
        weights.update(starting_weights.names_for(sweep))
    return set(map(starting_weights.key_of, weights)).union(*map(inventory.dataset_keys, datasets))


def _is_in_use(inventory: Inventory, thing: _Thing, keys: list[str]) -> bool:
    if thing.path.startswith(activity.STOPS):
        return time.time() - inventory.entries[keys[0]].modified < DAY
    if thing.path.startswith(activity.FOLDER):
        return presence.is_live(inventory.store, keys[0])
    return inventory.is_at_work(thing.path)


def _leftovers(inventory: Inventory, plan: Plan) -> Iterator[tuple[_Thing, list[str]]]:
    """A run clears these away itself, unless it is killed just after its commit."""
    for folder in inventory.run_folders(plan):
        names = inventory.names_in(folder.key())
        if folder.state_from(names).needs_training or inventory.is_at_work(folder.key()):
            continue
        if leftovers := folder.leftovers(names):
            yield _Thing(LEFTOVERS, folder.key()), list(map(folder.key, leftovers))


def _delete(store: Store, unused: dict[_Thing, list[str]]) -> None:
    """Plans go before what they refer to, and what points at a plan before that."""
    keys = {key for keys in unused.values() for key in keys}
    plans = set(filter(lookup.PLAN_KEY.fullmatch, keys))
    lookup.forget(store, plans)
    marks = set(filter(MARKS.fullmatch, keys))
    with ThreadPoolExecutor(THREADS) as pool:
        for stage in (plans, marks - plans, keys - marks):
            list(pool.map(lambda key: store.delete([key]), stage))
    for thing in unused:
        store.remove_empty(thing.path)
