"""All that a store holds, from one listing, and which sweep refers to what."""

import re
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import cache, cached_property

import msgspec

from noisekit.datasets import shards
from noisekit.datasets.copies.kept import signatures_key
from noisekit.datasets.dataset import Dataset
from noisekit.storage import presence
from noisekit.storage.keys import slug
from noisekit.storage.store import THREADS, Store
from noisekit.sweep import activity, lookup, starting_weights
from noisekit.sweep.plan import Plan, latest_plan, load_plan
from noisekit.sweep.run_folder import PULSE, RunFolder

_IN_PLAN = re.compile(r"sweeps/[^/]+/[0-9a-f]+(?=/)")
_IN_OTHER_FOLDER = re.compile(r"[^/]+/[^/]+(?=/)")


class SweepRow(msgspec.Struct):
    name: str
    file: str | None  # that it came from, if that is known
    plan: str  # the key of its latest
    planned: str
    state: str
    runs: int
    runs_done: int
    bytes: int  # of all that its latest plan refers to. Sweeps may share much of that.
    earlier_plans: int


class Listing(msgspec.Struct):
    store: str
    sweeps: list[SweepRow]
    bytes: int


class Inventory:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.entries = store.list()
        self.folders: dict[str, list[str]] = defaultdict(list)  # the keys of each run, dataset and plan
        for key in self.entries:
            if folder := _IN_PLAN.match(key) or _IN_OTHER_FOLDER.match(key):
                self.folders[folder[0]].append(key)
        self.dataset_keys = cache(self._dataset_keys)

    def size(self, keys: Iterable[str]) -> int:
        return sum(self.entries[key].size for key in keys if key in self.entries)

    def names_in(self, folder: str) -> list[str]:
        return [key.removeprefix(f"{folder}/") for key in self.folders.get(folder, ())]

    @cached_property
    def plans(self) -> list[Plan]:
        """From the oldest to the newest."""
        keys = sorted(filter(lookup.PLAN_KEY.fullmatch, self.entries), key=lambda key: self.entries[key].modified)
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(lambda key: load_plan(self.store, key), keys))

    @cached_property
    def latest(self) -> dict[str, str | None]:
        """The key of each sweep file's latest plan, and that file. A plan from 0.1.0 has only its name to go by."""
        files: dict[str, str | None] = {}
        for name in {slug(plan.name) for plan in self.plans}:
            if plan := latest_plan(self.store, name):
                files[plan.key] = None
            files |= {note.plan: note.origin.file for note in lookup.latest_by_project(self.store, name).values()}
        return files

    def keys_of(self, plan: Plan) -> set[str]:
        """All that a plan's runs and its report need."""
        keys = {*self.folders.get(plan.folder, ()), *self.dataset_keys(plan.dataset)}
        for folder in self.run_folders(plan):
            keys.update(self.folders.get(folder.key(), ()))
        names = [plan.backbone_sha256, plan.refining and plan.refining.trainer.starting_weights]
        return keys | {starting_weights.key_of(name) for name in names if name}

    def _dataset_keys(self, digest: str) -> set[str]:
        keys = set(self.folders.get(f"datasets/{digest}", ()))
        if f"datasets/{digest}/dataset.json" in keys:
            for shard in Dataset.open(self.store, digest).shard_names:
                keys |= {shards.shard_key(shard), shards.index_key(shard), signatures_key(shard)}
        return keys

    def run_folders(self, plan: Plan) -> list[RunFolder]:
        return [RunFolder(self.store, plan, run) for run in plan.jobs]

    def runs_done(self, plan: Plan) -> int:
        folders = [RunFolder(self.store, plan, run) for run in plan.runs]
        return sum(not folder.state_from(self.names_in(folder.key())).needs_device for folder in folders)

    def is_at_work(self, run_folder: str) -> bool:
        pulses = [key for key in self.folders.get(run_folder, ()) if key.endswith(f"/{PULSE}")]
        return any(presence.is_live(self.store, key) for key in pulses)

    def is_run_locally(self, plan: Plan) -> bool:
        return any(sweep.plan == plan.key for sweep in self._local_sweeps)

    def is_running(self, plan: Plan) -> bool:
        return self.is_run_locally(plan) or any(self.is_at_work(folder.key()) for folder in self.run_folders(plan))

    def is_finished(self, plan: Plan) -> bool:
        return self.runs_done(plan) == len(plan.runs)

    def planned_at(self, plan: Plan) -> datetime:
        return datetime.fromtimestamp(self.entries[plan.key].modified, UTC)

    def versions_of(self, plan: Plan) -> list[Plan]:
        """All the plans from its sweep file, the oldest first."""
        namesakes = [other for other in self.plans if other.name == plan.name]
        return [other for other in namesakes if other.project == plan.project or None in (other.project, plan.project)]

    @cached_property
    def _local_sweeps(self) -> list[activity.LocalSweep]:
        return list(activity.local_sweeps(self.store).values())


def list_sweeps(store: Store) -> Listing:
    """The newest first."""
    inventory = Inventory(store)
    shown = [plan for plan in inventory.plans if plan.key in inventory.latest or inventory.is_run_locally(plan)]
    rows = [_row(inventory, plan) for plan in reversed(shown)]
    return Listing(store.uri(), rows, inventory.size(inventory.entries))


def _row(inventory: Inventory, plan: Plan) -> SweepRow:
    return SweepRow(
        name=plan.name,
        file=inventory.latest.get(plan.key),
        plan=plan.key,
        planned=inventory.planned_at(plan).isoformat(timespec="seconds"),
        state=_state(inventory, plan),
        runs=len(plan.runs),
        runs_done=inventory.runs_done(plan),
        bytes=inventory.size(inventory.keys_of(plan)),
        earlier_plans=sum(other.key not in inventory.latest for other in inventory.versions_of(plan)),
    )


def _state(inventory: Inventory, plan: Plan) -> str:
    if inventory.is_finished(plan):
        return "done"
    if inventory.is_running(plan):
        return "running"
    for folder in inventory.run_folders(plan):
        names = inventory.names_in(folder.key())
        if folder.state_from(names).needs_device and folder.failure_from(names):
            return "failed"
    return "unfinished"
