"""The command line's verbs, for Python. Each returns what its command prints with `--json`.

They raise `noisekit.errors.InputError` where the input is wrong, and log repairs to the `noisekit` logger.
Each imports only what it needs, so that the command line starts quickly.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from noisekit.errors import InputError
from noisekit.sweep import CHECKPOINT_SECONDS, MAX_SEEDS

if TYPE_CHECKING:
    from noisekit.data.coco import CocoFile
    from noisekit.evaluate import Scores
    from noisekit.pipelines.status import Status
    from noisekit.pipelines.submit import Submission
    from noisekit.sweep.local import Watcher
    from noisekit.sweep.summary import Preview, Summary

log = logging.getLogger("noisekit")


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
    from noisekit.pipelines.builtin import find_sweep
    from noisekit.store import open_store
    from noisekit.sweep import local

    found = find_sweep(sweep, overrides)
    return local.run_here(found, open_store(store), jobs, checkpoint_seconds, watcher or local.Watcher())


def dry_run(sweep: str | Path, *, store: str | Path | None = None, overrides: Iterable[str] = ()) -> Preview:
    """Check a sweep and its data, and list its runs and what each still needs. Writes nothing."""
    from noisekit.pipelines.builtin import find_sweep
    from noisekit.store import open_store
    from noisekit.sweep import local

    return local.preview(*local.plan_here(find_sweep(sweep, overrides), open_store(store), write=False))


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

    return submit.submit(builtin.find_sweep(sweep, overrides), cluster.Cluster(namespace, context), dry_run=dry_run)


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

    found = builtin.find_sweep(sweep, overrides)
    return submit.schedule(found, cluster.Cluster(namespace, context), cron, timezone, max_seeds, dry_run=dry_run)


def unschedule(sweep: str | Path, *, namespace: str | None = None, context: str | None = None) -> None:
    from noisekit.pipelines import builtin, cluster

    cluster.Cluster(namespace, context).delete_cron_workflow(builtin.find_slug(sweep))


def status(sweep: str | Path, *, namespace: str | None = None, context: str | None = None) -> Status:
    """Each step of the sweep's latest workflow."""
    from noisekit.pipelines import builtin, cluster, status

    reached = cluster.Cluster(namespace, context)
    return status.status(reached, status.latest_workflow(reached, builtin.find_slug(sweep)))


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
    from noisekit.pipelines import builtin, cluster, status

    reached = cluster.Cluster(namespace, context)
    return status.logs(reached, status.latest_workflow(reached, builtin.find_slug(sweep)), step, follow=follow)


def report(
    sweep: str | Path,
    *,
    out: str | Path | None = None,
    store: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
) -> Summary:
    """Write the report of a sweep's latest plan, as it now stands, into a local folder."""
    from noisekit.files import writing_output
    from noisekit.pipelines import builtin, stores
    from noisekit.sweep.aggregate import aggregate

    slug = builtin.find_slug(sweep)
    summary, files = aggregate(*stores.find_plan(slug, store, namespace, context), write=False)
    folder = Path(out or f"noisekit-reports/{slug}")
    for name, data in files.items():
        with writing_output(folder / name.removeprefix("report/")) as file:
            file.write(data)
    summary["report"] = str(folder.absolute() / "index.html")
    return summary


def noise(source: str | Path, target: str | Path, *, noise: str, level: float, seed: int = 0) -> dict[str, Any]:
    """Write a noised copy of a COCO file, with its order, ids and extra keys."""
    from noisekit.data.coco import rewrite_coco
    from noisekit.files import writing_output
    from noisekit.noise import Draws, noise_named, noised_chunks

    chosen = noise_named(noise)(level)
    with writing_output(Path(target), Path(source)) as output:
        file = _read(source)
        rewrite_coco(file, noised_chunks(chosen, file.labels, Draws(seed)), output)
    return {"objects": len(file.records), "noised": int((~file.labels.crowd).sum()) if level else 0}


def eval(truth: str | Path, results: str | Path) -> Scores:
    """COCO's scores for a results file."""
    from noisekit.data.detections import read_results
    from noisekit.evaluate import score

    file = _read(truth)
    if file.labels.crowd.all():
        raise InputError(f"{truth}: there are no objects to score against.")
    return score(file.labels, read_results(Path(results), file))


def _read(path: str | Path) -> CocoFile:
    from noisekit.data.coco import read_coco

    file = read_coco(Path(path))
    for what, count in file.repairs.items():
        log.warning("%s: %s: %d", path, what, count)
    return file
