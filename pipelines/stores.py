"""Finding a sweep's results, whether it ran here or on a cluster."""

import os
from pathlib import Path

from noisekit.errors import InputError
from noisekit.store import Store, open_store
from noisekit.sweep.plan import Plan, latest_plan


def find_plan(slug: str, store: str | Path | None, namespace: str | None, context: str | None) -> tuple[Store, Plan]:
    """The sweep's latest plan: in a store that is named, else in ./noisekit-store, else in the cluster's store.

    Naming a namespace or a context goes straight to the cluster.
    """
    on_cluster = (namespace or context) and not store
    if not on_cluster:
        opened = open_store(store)
        if plan := latest_plan(opened, slug):
            return opened, plan
    if on_cluster or not (store or os.environ.get("NOISEKIT_STORE")):
        from noisekit.pipelines.cluster import Cluster, NoClusterError

        try:
            opened = Cluster(namespace, context).settings.open_store()
        except NoClusterError:
            if on_cluster:
                raise
        if plan := latest_plan(opened, slug):
            return opened, plan
    raise InputError(f"{opened.uri()} has no sweep {slug}. Run or submit it first, or name its store with --store.")
