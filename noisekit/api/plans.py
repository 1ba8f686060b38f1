"""Finding a sweep's results, whether it ran here or on a cluster."""

import os
from pathlib import Path

from noisekit.errors import NoisekitError
from noisekit.storage.store import Store, open_store
from noisekit.sweep import lookup
from noisekit.sweep.builtin import find_reference
from noisekit.sweep.lookup import Reference
from noisekit.sweep.plan import Plan, latest_plan


def find_plan(
    given: str | Path, store: str | Path | None, namespace: str | None, context: str | None
) -> tuple[Store, Plan]:
    """The sweep's latest plan: in a store that is named, else in ./noisekit-store, else in the cluster's store.

    Naming a namespace or a context goes straight to the cluster.
    """
    sweep = find_reference(given)
    if (namespace or context) and not store:
        return _plan_in(_cluster_store(namespace, context), sweep)
    local = open_store(store)
    if store or os.environ.get("NOISEKIT_STORE"):
        return _plan_in(local, sweep)
    if plan := lookup.find_plan(local, sweep):
        return local, plan
    from noisekit.pipelines.cluster import NoClusterError

    try:
        return _plan_in(_cluster_store(namespace, context), sweep)
    except NoisekitError as error:
        if isinstance(error, NoClusterError) or latest_plan(local, sweep.slug):
            raise lookup.not_found(local, sweep) from None
        raise


def _cluster_store(namespace: str | None, context: str | None) -> Store:
    from noisekit.pipelines.cluster import Cluster

    return Cluster(namespace, context).settings.open_store()


def _plan_in(store: Store, sweep: Reference) -> tuple[Store, Plan]:
    if plan := lookup.find_plan(store, sweep):
        return store, plan
    raise lookup.not_found(store, sweep)
