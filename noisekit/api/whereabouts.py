"""Finding where a sweep runs, or last ran: on this machine or on a cluster."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from noisekit.api.plans import plan_in
from noisekit.errors import NoisekitError
from noisekit.storage.store import Store, open_store
from noisekit.sweep import activity, lookup
from noisekit.sweep.builtin import find_reference
from noisekit.sweep.plan import Plan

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
    if store:
        return InStore(*plan_in(open_store(store), sweep))
    if namespace or context:
        return _on_cluster(sweep, namespace, context, patient=True)

    try:
        local = InStore(*plan_in(open_store(), sweep))
    except NoisekitError as not_here:
        from noisekit.pipelines.cluster import NoClusterError

        try:
            return _on_cluster(sweep, None, None, patient=True)
        except NoClusterError:
            raise not_here from None
    if activity.runs_at_once(local.store, local.plan.key):
        return local
    try:
        submitted = _on_cluster(sweep, None, None, patient=False)
    except NoisekitError:
        return local
    return submitted if _is_later(submitted, local) else local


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
