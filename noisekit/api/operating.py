"""Verbs for whoever looks after sweeps and their store. Each is the same on a laptop and on a cluster."""

import math
from pathlib import Path
from typing import Annotated

from noisekit.api.edges import as_json
from noisekit.api.options import (
    Argument,
    Force,
    Jobs,
    Json,
    KubeContext,
    Location,
    Namespace,
    Option,
    Overrides,
    Store,
    Sweep,
)
from noisekit.errors import InputError
from noisekit.progress import SILENT, Progress


def estimate(
    sweep: Sweep,
    *,
    price: Annotated[float | None, Option("Of a GPU, or without one of the machine.", "PER_HOUR", min=0)] = None,
    pod: Annotated[bool, Option("Time it in a pod of the cluster's. --namespace and --context do so too.")] = False,
    timeout: Annotated[float, Option("Give up on that pod after this long.", "SECONDS", min=0)] = 3600,
    jobs: Jobs = None,
    overrides: Overrides = (),
    store: Store = None,
    namespace: Namespace = None,
    context: KubeContext = None,
    progress: Progress = SILENT,
) -> Json:
    """Time a few real steps, and say what the rest of a sweep will take.

    It stores the data, as a run would, and no results.
    """
    from noisekit.api.plans import may_be_here
    from noisekit.sweep.builtin import find_request

    if price is not None and not 0 <= price < math.inf:
        raise InputError(f"--price: {price} is no price. Give a number from 0 up.")
    request = find_request(sweep, overrides)
    if pod or not may_be_here(store, namespace, context):
        from noisekit.pipelines.cluster import Cluster
        from noisekit.pipelines.estimate import estimate_in_pod

        if jobs or store:
            raise InputError("--jobs and --store are for this machine. A cluster has its own settings for them.")
        return as_json(estimate_in_pod(request, Cluster(namespace, context), price, timeout, progress))
    from noisekit.storage.store import open_store
    from noisekit.sweep.estimate.local import estimate_here

    return as_json(estimate_here(request.sweep, open_store(store), jobs, price, progress))


def status(sweep: Sweep, *, store: Store = None, namespace: Namespace = None, context: KubeContext = None) -> Json:
    """Show each run's progress, loss and time left, and why a pod waits."""
    from noisekit.api import whereabouts

    found = whereabouts.find(sweep, store, namespace, context)
    if isinstance(found, whereabouts.InStore):
        from noisekit.sweep.status import local_status

        return as_json(local_status(*found))
    from noisekit.pipelines.ownership import latest_of
    from noisekit.pipelines.status import status

    return as_json(status(found.cluster, latest_of(found.workflows)))


def stop(sweep: Sweep, *, store: Store = None, namespace: Namespace = None, context: KubeContext = None) -> Json:
    """End a sweep with its checkpoints saved. Running or submitting it again goes on.

    `stopped` names the workflows or local sweeps that were under way. A `schedule` stays.
    """
    from noisekit.api import whereabouts
    from noisekit.api.plans import may_be_here
    from noisekit.storage.store import open_store
    from noisekit.sweep import activity
    from noisekit.sweep.builtin import find_reference

    if may_be_here(store, namespace, context) and (runs := whereabouts.local_runs(sweep, store)):
        activity.stop(open_store(store), runs.keys())
        return {"stopped": [run.slug for run in runs.values()], "schedule": None}
    reference = find_reference(sweep)._replace(with_earlier_versions=True)
    found = whereabouts.last_started(reference, store, namespace, context)
    if isinstance(found, whereabouts.InStore):
        from noisekit.sweep.status import require_idle

        require_idle(*found)
        return {"stopped": [], "schedule": None}
    from noisekit.pipelines.status import schedule_of
    from noisekit.pipelines.stop import stop

    return {"stopped": stop(*found), "schedule": schedule_of(found.cluster, found.workflows[0])}


def list(*, store: Store = None, namespace: Namespace = None, context: KubeContext = None) -> Json:
    """Show a store's sweeps, their state and their size."""
    from noisekit.api.plans import find_store
    from noisekit.sweep.inventory import list_sweeps

    return as_json(list_sweeps(find_store(store, namespace, context)))


def prune(
    *,
    yes: Annotated[bool, Option("Delete. Without it, only show what would go.")] = False,
    superseded: Annotated[bool, Option("Also the results of each sweep file's earlier plans.")] = False,
    store: Store = None,
    namespace: Namespace = None,
    context: KubeContext = None,
) -> Json:
    """Free what no sweep refers to. It is safe beside a running sweep."""
    from noisekit.api.plans import find_store
    from noisekit.sweep.pruning import prune

    return as_json(prune(find_store(store, namespace, context), superseded=superseded, delete=yes))


def export(
    sweep: Sweep,
    out: Annotated[Location, Argument("The folder to write.", "OUT")],
    *,
    run: Annotated[str | None, Option("Such as radial-3-seed-1. [default: the first clean run]", "LABEL")] = None,
    force: Force = False,
    store: Store = None,
    namespace: Namespace = None,
    context: KubeContext = None,
) -> Json:
    """Write a run's weights, with a config that stock MMDetection loads."""
    from noisekit.api.plans import find_plan
    from noisekit.outputs import Outputs
    from noisekit.sweep import exporting

    opened, plan = find_plan(sweep, store, namespace, context)
    exported, files = exporting.export(opened, plan, exporting.chosen_run(plan, run))
    Outputs(sweep, force=force).write_folder(Path(out), files)
    return as_json(exported, files=[str(Path(out, name).absolute()) for name in files])
