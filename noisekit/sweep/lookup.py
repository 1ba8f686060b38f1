"""Finding the plan that a user means, by a sweep file, a name or a plan's key."""

import re
from collections.abc import Collection
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import NamedTuple, get_args

import msgspec

from noisekit.datasets import ingest
from noisekit.errors import InputError
from noisekit.storage import documents
from noisekit.storage.keys import slug
from noisekit.storage.store import Store
from noisekit.sweep.origin import BUILT_IN, Origin
from noisekit.sweep.plan import Plan, latest_plan, load_plan
from noisekit.sweep.planning import data_shape, make_plan
from noisekit.sweep.schema import load_sweep
from noisekit.trainers import Precision

PLAN_KEY = re.compile(r"sweeps/(?P<slug>[a-z0-9-]+)/[0-9a-f]+/plan\.json")


class Reference(NamedTuple):
    """A sweep, as a user named it."""

    slug: str
    file: Path | None = None
    origin: Origin | None = None  # that of `file`
    plan_key: str | None = None
    with_earlier_versions: bool = False  # of the file: their workflows count as its own


class Planned(msgspec.Struct):
    """The latest plan from one origin."""

    origin: Origin
    plan: str
    time: str


def note_origin(store: Store, plan: Plan, origin: Origin) -> None:
    key = f"sweeps/{slug(plan.name)}/origins/{origin.project}-{origin.text}-{origin.data}.json"
    documents.write(store, key, Planned(origin, plan.key, datetime.now(UTC).isoformat()))


def _notes(store: Store, sweep_slug: str) -> dict[str, Planned]:
    """By their keys."""
    keys = documents.keys_in(store, f"sweeps/{sweep_slug}/origins")
    return {key: documents.read(store, key, Planned) for key in keys}


def _planned(store: Store, sweep_slug: str) -> list[Planned]:
    """From the oldest to the newest."""
    return sorted(_notes(store, sweep_slug).values(), key=lambda note: note.time)


def latest_by_project(store: Store, sweep_slug: str) -> dict[str, Planned]:
    return {note.origin.project: note for note in _planned(store, sweep_slug)}


def planned_at(store: Store, plan: Plan) -> datetime:
    """When it was last run or submitted, or the earliest time there is if that was not noted."""
    times = [note.time for note in _planned(store, slug(plan.name)) if note.plan == plan.key]
    return datetime.fromisoformat(times[-1]) if times else datetime.min.replace(tzinfo=UTC)


def forget(store: Store, plan_keys: Collection[str]) -> None:
    """Delete the notes that lead to these plans."""
    for sweep_slug in {key.split("/")[1] for key in plan_keys}:
        store.delete(key for key, note in _notes(store, sweep_slug).items() if note.plan in plan_keys)


def distinct_slug(store: Store, plan: Plan) -> str:
    """The sweep's slug; with a part of its project's digest, if another project uses that name too."""
    plain = slug(plan.name)
    others = {note.origin.project for note in _planned(store, plain)} - {plan.project}
    return f"{plain}-{plan.project[:6]}" if others and plan.project else plain


def find_plan(store: Store, sweep: Reference) -> Plan | None:
    if sweep.plan_key:
        return load_plan(store, sweep.plan_key) if store.exists(sweep.plan_key) else None
    if sweep.file and sweep.origin:
        return _plan_of_file(store, sweep.slug, sweep.file, sweep.origin)
    return _plan_of_name(store, sweep.slug)


def _plan_of_file(store: Store, sweep_slug: str, file: Path, origin: Origin) -> Plan | None:
    owned = [note for note in _planned(store, sweep_slug) if origin.owns(note.origin)]
    from_here = [note for note in owned if note.origin.project == origin.project]
    if owned:
        return load_plan(store, (from_here or owned)[-1].plan)
    return _planned_again(store, file) if latest_plan(store, sweep_slug) else None


def _planned_again(store: Store, file: Path) -> Plan | None:
    """A file that is worded otherwise, or whose plan has no note of its origin, is known by the plan that it gives."""
    sweep = load_sweep(file)
    dataset = ingest.resolve(sweep.dataset, store, write=False)
    newest = sweep.recipe.for_data(data_shape(dataset)).version
    for version, precision in product(range(newest, 0, -1), get_args(Precision)):
        key = make_plan(sweep, dataset, sweep.precision_or(precision), version).key
        if store.exists(key):
            return load_plan(store, key)
    return None


def _plan_of_name(store: Store, sweep_slug: str) -> Plan | None:
    by_project = latest_by_project(store, sweep_slug)
    if BUILT_IN in by_project:
        return load_plan(store, by_project[BUILT_IN].plan)
    if len({note.plan for note in by_project.values()}) > 1:
        listed = "; ".join(f"{note.plan} from {note.origin.file}" for note in by_project.values())
        raise InputError(
            f"Several projects in {store.uri()} have a sweep called {sweep_slug}. "
            f"Give the sweep's file, or one of these plans: {listed}."
        )
    return latest_plan(store, sweep_slug)


def not_found(store: Store, sweep: Reference) -> InputError:
    if not (sweep.file and latest_plan(store, sweep.slug)):
        return InputError(
            f"{store.uri()} has no sweep {sweep.slug}. Run or submit it first, or name its store with --store."
        )
    return InputError(
        f"{sweep.file} has not been run as it now stands. What {store.uri()} holds under the name {sweep.slug} came "
        "from another sweep file, or from other settings or labels, or from a release that split or scored these data "
        "otherwise. Run it first. To see those other results, give "
        f"the name {sweep.slug} in place of the file."
    )
