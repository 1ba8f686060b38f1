"""Verbs on a cluster."""

from collections.abc import Iterator
from typing import Annotated

from noisekit.api.edges import as_json
from noisekit.api.options import DryRun, Json, KubeContext, Namespace, Option, Overrides, Sweep
from noisekit.errors import InputError
from noisekit.progress import SILENT, Progress
from noisekit.sweep import MAX_SEEDS


def submit(
    sweep: Sweep,
    *,
    overrides: Overrides = (),
    dry_run: DryRun = False,
    namespace: Namespace = None,
    context: KubeContext = None,
    progress: Progress = SILENT,
) -> Json:
    """Run a sweep on the cluster, a pod for each level and seed.

    The sweep is checked first, and what the cluster's store lacks is uploaded.
    """
    from noisekit.pipelines.cluster import Cluster
    from noisekit.pipelines.submit import submit
    from noisekit.sweep.builtin import find_request

    request = find_request(sweep, overrides)
    return as_json(submit(request, Cluster(namespace, context), progress, dry_run=dry_run))


def schedule(
    sweep: Sweep,
    cron: Annotated[str, Option("Minute, hour, day, month and weekday.")] = "0 2 * * 6",
    *,
    timezone: Annotated[str, Option()] = "UTC",
    max_seeds: Annotated[int, Option("Stop adding seeds at this many.")] = MAX_SEEDS,
    overrides: Overrides = (),
    dry_run: DryRun = False,
    namespace: Namespace = None,
    context: KubeContext = None,
    progress: Progress = SILENT,
) -> Json:
    """Rerun a sweep on a schedule, with one more seed each time.

    It replaces the sweep's earlier schedule.
    """
    from noisekit.pipelines.cluster import Cluster
    from noisekit.pipelines.submit import schedule
    from noisekit.sweep.builtin import find_request

    request = find_request(sweep, overrides)
    return as_json(schedule(request, Cluster(namespace, context), cron, timezone, max_seeds, progress, dry_run=dry_run))


def unschedule(sweep: Sweep, *, namespace: Namespace = None, context: KubeContext = None) -> None:
    from noisekit.pipelines.cluster import Cluster
    from noisekit.pipelines.ownership import find_schedule
    from noisekit.sweep.builtin import find_reference

    cluster = Cluster(namespace, context)
    cron = find_schedule(cluster, find_reference(sweep))
    if cron is None:
        raise InputError(f"There is no schedule of {sweep} in {cluster.namespace}.")
    cluster.delete_cron_workflow(cron["metadata"]["name"])


def wait(
    workflow: str,
    *,
    timeout: float | None = None,
    namespace: Namespace = None,
    context: KubeContext = None,
    progress: Progress = SILENT,
) -> Json:
    """Wait for the workflow that `submit` named to end, and return its status."""
    from noisekit.pipelines.cluster import Cluster
    from noisekit.pipelines.status import wait

    return as_json(wait(Cluster(namespace, context), workflow, timeout, progress))


def logs(
    sweep: Sweep,
    *,
    step: Annotated[str | None, Option("Only this step, such as plan, radial-3 or radial-3-seed-1.")] = None,
    follow: Annotated[bool, Option("Go on until the workflow ends.", flags=("--follow", "-f"))] = False,
    namespace: Namespace = None,
    context: KubeContext = None,
) -> Iterator[tuple[str, str]]:
    """Print the logs of a sweep's latest workflow, lost pods' too.

    In Python, they come as pairs of a step and a line.
    """
    from noisekit.pipelines.cluster import Cluster
    from noisekit.pipelines.logs import logs
    from noisekit.pipelines.ownership import latest_of, workflows_of
    from noisekit.sweep.builtin import find_reference

    cluster = Cluster(namespace, context)
    return logs(cluster, latest_of(workflows_of(cluster, find_reference(sweep))), step, follow=follow)
