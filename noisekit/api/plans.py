"""Finding a sweep's results, whether it ran here or on a cluster."""

import os
from contextlib import suppress
from pathlib import Path

from noisekit.errors import InputError, NoisekitError
from noisekit.storage.store import Store, open_store
from noisekit.sweep import lookup
from noisekit.sweep.builtin import find_reference
from noisekit.sweep.lookup import Reference
from noisekit.sweep.plan import Plan, latest_plan


def may_be_here(store: str | Path | None, namespace: str | None, context: str | None) -> bool:
    """Naming a namespace or a context goes straight to the cluster, unless a store is named too."""
    return bool(store) or not (namespace or context)


def find_plan(
    given: str | Path, store: str | Path | None, namespace: str | None, context: str | None
) -> tuple[Store, Plan]:
    """The sweep's latest plan: in a store that is named, else in ./noisekit-store, else in the cluster's store."""
    sweep = find_reference(given)
    if not may_be_here(store, namespace, context):
        return plan_in(_cluster_store(namespace, context), sweep)
    local = open_store(store)
    if store or os.environ.get("NOISEKIT_STORE"):
        return plan_in(local, sweep)
    if plan := lookup.find_plan(local, sweep):
        return local, plan
    from noisekit.pipelines.cluster import NoClusterError

    try:
        return plan_in(_cluster_store(namespace, context), sweep)
    except NoisekitError as error:
        if isinstance(error, NoClusterError) or latest_plan(local, sweep.slug):
            raise lookup.not_found(local, sweep) from None
        raise


def find_store(store: str | Path | None, namespace: str | None, context: str | None) -> Store:
    """One that is named, else ./noisekit-store if that is there, else the cluster's."""
    if not may_be_here(store, namespace, context):
        return _cluster_store(namespace, context)
    local = open_store(store)
    folder = local.path("")
    if folder is None or folder.is_dir():
        return local
    if not (store or os.environ.get("NOISEKIT_STORE")):
        from noisekit.pipelines.cluster import NoClusterError

        with suppress(NoClusterError):
            return _cluster_store(namespace, context)
    raise InputError(f"There is no store at {local.uri()}. Name one with --store.")


def _cluster_store(namespace: str | None, context: str | None) -> Store:
    from noisekit.pipelines.cluster import Cluster

    return Cluster(namespace, context).settings.open_store()


def plan_in(store: Store, sweep: Reference) -> tuple[Store, Plan]:
    if plan := lookup.find_plan(store, sweep):
        return store, plan
    raise lookup.not_found(store, sweep)
