"""Verbs on whole sweeps and their datasets."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from noisekit.api.shared import REPORTS, check_page, write_page
from noisekit.errors import IncompleteError
from noisekit.sweep import CHECKPOINT_SECONDS

if TYPE_CHECKING:
    from noisekit.sweep.local import Watcher
    from noisekit.sweep.summary import Preview, Summary

DOWNLOADS = "noisekit-downloads"


def run(
    sweep: str | Path,
    *,
    store: str | Path | None = None,
    overrides: Iterable[str] = (),
    jobs: int | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    watcher: Watcher | None = None,
) -> Summary:
    """Train what the store lacks, then fit and report. Runs that failed are listed under `missing`."""
    from noisekit.pipelines.builtin import find_request
    from noisekit.store import open_store
    from noisekit.sweep import local

    request = find_request(sweep, overrides)
    return local.run_here(request, open_store(store), jobs, checkpoint_seconds, watcher or local.Watcher())


def dry_run(sweep: str | Path, *, store: str | Path | None = None, overrides: Iterable[str] = ()) -> Preview:
    """Check a sweep and its data, and list its runs and what each still needs. Writes nothing."""
    from noisekit.pipelines.builtin import find_sweep
    from noisekit.store import open_store
    from noisekit.sweep import local

    return local.preview(*local.plan_here(find_sweep(sweep, overrides), open_store(store), write=False))


def report(
    sweep: str | Path,
    *,
    out: str | Path | None = None,
    force: bool = False,
    store: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
) -> Summary:
    """Write the report of a sweep's latest plan, as it now stands, into a local folder."""
    from noisekit.outputs import Outputs
    from noisekit.pipelines import builtin, stores
    from noisekit.sweep.aggregate import aggregate
    from noisekit.sweep.lookup import distinct_slug
    from noisekit.sweep.runs import states

    opened, plan = stores.find_plan(builtin.find_reference(sweep), store, namespace, context)
    folder = Path(out or REPORTS / distinct_slug(opened, plan))
    outputs = Outputs(sweep, force=force)
    check_page(outputs, "report", folder)
    if (folder / "index.html").exists() and all(state.needs_device for state in states(opened, plan).values()):
        raise IncompleteError(
            f"None of the {len(plan.runs)} runs of the latest plan of {plan.name} has finished. "
            f"The report in {folder} is an earlier one, and is left as it was."
        )
    summary, files = aggregate(opened, plan, write=False)
    summary["report"] = write_page(outputs, "report", folder, files)
    return summary


def compare(
    sweeps: Iterable[str | Path],
    *,
    out: str | Path | None = None,
    force: bool = False,
    store: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
) -> dict[str, Any]:
    """Write one page with the latest results of several sweeps."""
    from noisekit.outputs import Outputs
    from noisekit.pipelines import builtin, stores
    from noisekit.sweep.compare import compare
    from noisekit.sweep.lookup import distinct_slug

    given = list(sweeps)
    plans = [stores.find_plan(builtin.find_reference(sweep), store, namespace, context) for sweep in given]
    folder = out or REPORTS / "+".join(distinct_slug(*each) for each in plans)[:200]
    outputs = Outputs(*given, force=force)
    check_page(outputs, "compare", folder)
    table, files = compare(plans, list(map(str, given)))
    return table | {"report": write_page(outputs, "compare", folder, files)}


def data(
    name: str,
    sources: Iterable[str | Path] = (),
    *,
    download: bool = False,
    downloads: str | Path = DOWNLOADS,
    mirror: str | None = None,
    pod: bool = False,
    store: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """Build one of the papers' datasets into a store: the cluster's, if a namespace or a context is named.

    With `pod`, a workflow does it, and this returns that workflow's name.
    """
    from noisekit.store import open_store
    from noisekit.sweep import official

    locations = list(map(str, sources))
    official.check_request(name, locations, download)
    if pod or ((namespace or context) and not store):
        from noisekit.pipelines import cluster, submit

        reached = cluster.Cluster(namespace, context)
        if pod:
            return submit.submit_data(name, locations, download, mirror, reached)
        opened = reached.settings.open_store()
    else:
        opened = open_store(store)
    fetching = official.Downloads(Path(downloads), mirror or official.COCO_URL, progress) if download else None
    return official.describe(name, official.build(name, locations, opened, fetching))
