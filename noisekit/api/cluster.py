"""Verbs on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from noisekit.errors import InputError
from noisekit.sweep import MAX_SEEDS

if TYPE_CHECKING:
    from noisekit.pipelines.status import Status
    from noisekit.pipelines.submit import Submission


def submit(
    sweep: str | Path,
    *,
    overrides: Iterable[str] = (),
    namespace: str | None = None,
    context: str | None = None,
    dry_run: bool = False,
) -> Submission:
    """Check a sweep, upload what the cluster's store lacks, and start its workflow."""
    from noisekit.pipelines import builtin, cluster, submit

    return submit.submit(builtin.find_request(sweep, overrides), cluster.Cluster(namespace, context), dry_run=dry_run)


def schedule(
    sweep: str | Path,
    cron: str,
    *,
    timezone: str = "UTC",
    max_seeds: int = MAX_SEEDS,
    overrides: Iterable[str] = (),
    namespace: str | None = None,
    context: str | None = None,
    dry_run: bool = False,
) -> Submission:
    """Rerun a sweep on a schedule, with one more seed each time. Replaces the sweep's earlier schedule."""
    from noisekit.pipelines import builtin, cluster, submit

    found = builtin.find_request(sweep, overrides)
    return submit.schedule(found, cluster.Cluster(namespace, context), cron, timezone, max_seeds, dry_run=dry_run)


def unschedule(sweep: str | Path, *, namespace: str | None = None, context: str | None = None) -> None:
    from noisekit.pipelines import builtin, cluster, ownership

    reached = cluster.Cluster(namespace, context)
    cron = ownership.find_schedule(reached, builtin.find_reference(sweep))
    if cron is None:
        raise InputError(f"There is no schedule of {sweep} in {reached.namespace}.")
    reached.delete_cron_workflow(cron["metadata"]["name"])


def status(sweep: str | Path, *, namespace: str | None = None, context: str | None = None) -> Status:
    """Each step of the sweep's latest workflow."""
    from noisekit.pipelines import builtin, cluster, ownership, status

    reached = cluster.Cluster(namespace, context)
    return status.status(reached, ownership.latest_workflow(reached, builtin.find_reference(sweep)))


def wait(
    workflow: str,
    *,
    timeout: float | None = None,
    observe: Callable[[Status], None] = lambda status: None,
    namespace: str | None = None,
    context: str | None = None,
) -> Status:
    """Wait for the workflow that `submit` named to end."""
    from noisekit.pipelines import cluster, status

    return status.wait(cluster.Cluster(namespace, context), workflow, timeout, observe)


def logs(
    sweep: str | Path,
    *,
    step: str | None = None,
    follow: bool = False,
    namespace: str | None = None,
    context: str | None = None,
) -> Iterator[tuple[str, str]]:
    """Pairs of a step and a line, from the pods of the sweep's latest workflow."""
    from noisekit.pipelines import builtin, cluster, ownership, status

    reached = cluster.Cluster(namespace, context)
    return status.logs(reached, ownership.latest_workflow(reached, builtin.find_reference(sweep)), step, follow=follow)
