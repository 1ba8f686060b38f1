"""Finding where a sweep runs, or last ran: on this machine or on a cluster."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from noisekit.api.plans import may_be_here, plan_in
from noisekit.errors import InputError, NoisekitError
from noisekit.storage.keys import slug
from noisekit.storage.store import Store, open_store
from noisekit.sweep import activity, lookup
from noisekit.sweep.builtin import find_reference, is_file
from noisekit.sweep.origin import project_of
from noisekit.sweep.plan import Plan, load_plan

if TYPE_CHECKING:
    from noisekit.pipelines.cluster import Cluster, Object


class InStore(NamedTuple):
    store: Store
    plan: Plan


class OnCluster(NamedTuple):
    cluster: Cluster
    workflows: list[Object]  # newest first


def find(
    given: str | Path, store: str | Path | None, namespace: str | None, context: str | None
) -> InStore | OnCluster:
    """Where it is told to look. Else where the sweep is running, and else where it was started last."""
    sweep = find_reference(given)
    running = _running_plan(given, sweep, store) if may_be_here(store, namespace, context) else None
    return running or last_started(sweep, store, namespace, context)


def last_started(
    sweep: lookup.Reference, store: str | Path | None, namespace: str | None, context: str | None
) -> InStore | OnCluster:
    """For a sweep that no `noisekit run` is at."""
    if not may_be_here(store, namespace, context):
        return _on_cluster(sweep, namespace, context, patient=True)
    if store:
        return InStore(*plan_in(open_store(store), sweep))

    try:
        local = InStore(*plan_in(open_store(), sweep))
    except NoisekitError as not_here:
        from noisekit.pipelines.cluster import NoClusterError

        try:
            return _on_cluster(sweep, None, None, patient=True)
        except NoClusterError:
            raise not_here from None
    try:
        submitted = _on_cluster(sweep, None, None, patient=False)
    except NoisekitError:
        return local
    return submitted if _is_later(submitted, local) else local


def local_runs(given: str | Path, store: str | Path | None) -> dict[str, activity.LocalSweep]:
    """Each `noisekit run` of a sweep. A file goes by its place alone, since it may have been edited meanwhile."""
    opened = open_store(store)
    try:
        under_way = activity.local_sweeps(opened)
    except NoisekitError:
        if store:
            raise
        return {}  # the sweep may be on a cluster, which needs no store
    if is_file(given):
        project = project_of(Path(given))
        return {key: run for key, run in under_way.items() if run.origin and run.origin.project == project}
    named = {key: run for key, run in under_way.items() if str(given) == run.plan or slug(str(given)) == run.slug}
    files = {run.origin.project: run.origin.file for run in named.values() if run.origin}
    if len(files) > 1:
        raise InputError(
            f"Several projects are running a sweep called {given}: {', '.join(files.values())}. Give its file."
        )
    return named


def _running_plan(given: str | Path, sweep: lookup.Reference, store: str | Path | None) -> InStore | None:
    """A file never shows results that came from another version of it."""
    runs = list(local_runs(given, store).values())
    if not runs:
        return None
    current = [run for run in runs if not (sweep.origin and run.origin) or sweep.origin.owns(run.origin)]
    if not current:
        raise InputError(f"{given} has changed since it was started. To see that run, give its name: {runs[0].slug}")
    opened = open_store(store)
    return next((InStore(opened, load_plan(opened, run.plan)) for run in current if run.plan), None)


def _on_cluster(sweep: lookup.Reference, namespace: str | None, context: str | None, *, patient: bool) -> OnCluster:
    from noisekit.pipelines.cluster import Cluster
    from noisekit.pipelines.ownership import workflows_of

    workflows = workflows_of(Cluster(namespace, context, patient=patient), sweep)
    return OnCluster(Cluster(namespace, context), workflows)


def _is_later(submitted: OnCluster, local: InStore) -> bool:
    """By its end, since a workflow's own plan may be in the same store."""
    from noisekit.pipelines.nodes import has_ended

    if not all(map(has_ended, submitted.workflows)):
        return True
    ended_at = datetime.fromisoformat(submitted.workflows[0]["status"]["finishedAt"])
    return ended_at >= lookup.planned_at(*local)
