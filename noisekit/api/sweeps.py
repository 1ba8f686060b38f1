"""Verbs on whole sweeps."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from noisekit.api.edges import as_json
from noisekit.api.options import (
    Argument,
    CheckpointSeconds,
    Force,
    Jobs,
    Json,
    KubeContext,
    Location,
    Namespace,
    Option,
    Out,
    Overrides,
    Store,
    Sweep,
)
from noisekit.api.pages import REPORTS, check_page, write_page
from noisekit.errors import IncompleteError
from noisekit.progress import SILENT, Progress

MAX_FOLDER_NAME = 200


def run(
    sweep: Sweep,
    *,
    store: Store = None,
    overrides: Overrides = (),
    jobs: Jobs = None,
    checkpoint_seconds: CheckpointSeconds = None,
    progress: Progress = SILENT,
) -> Json:
    """Run a sweep on this machine, to a report.

    Only what the store lacks is trained. Runs that failed are listed under `missing`.
    """
    from noisekit.storage.store import open_store
    from noisekit.sweep.builtin import find_request
    from noisekit.sweep.run.local import run_here

    return as_json(run_here(find_request(sweep, overrides), open_store(store), jobs, checkpoint_seconds, progress))


def dry_run(sweep: Sweep, *, store: Store = None, overrides: Overrides = ()) -> Json:
    """Check a sweep and its data, and list its runs and what each still needs. Writes nothing."""
    from noisekit.storage.store import open_store
    from noisekit.sweep.builtin import find_sweep
    from noisekit.sweep.prepare import prepare
    from noisekit.sweep.preview import preview

    plan, dataset = prepare(find_sweep(sweep, overrides), open_store(store), write=False)
    return as_json(preview(plan, dataset))


def report(
    sweep: Sweep,
    *,
    out: Annotated[Location | None, Option("[default: noisekit-reports/NAME]", "DIR")] = None,
    force: Force = False,
    store: Store = None,
    namespace: Namespace = None,
    context: KubeContext = None,
) -> Json:
    """Write a sweep's report, as it now stands, into a local folder."""
    from noisekit.api.plans import find_plan
    from noisekit.outputs import Outputs
    from noisekit.sweep.lookup import distinct_slug
    from noisekit.sweep.results.aggregate import aggregate
    from noisekit.sweep.run_folder import states

    opened, plan = find_plan(sweep, store, namespace, context)
    folder = Path(out or REPORTS / distinct_slug(opened, plan))
    outputs = Outputs(sweep, force=force)
    check_page(outputs, "report", folder)
    has_no_result = all(state.needs_device for state in states(opened, plan).values())
    if has_no_result and (folder / "index.html").exists():
        raise IncompleteError(
            f"None of the {len(plan.runs)} runs of the latest plan of {plan.name} has finished. "
            f"The report in {folder} is an earlier one, and is left as it was."
        )
    summary, files = aggregate(opened, plan, write=False)
    return as_json(summary, report=write_page(outputs, "report", folder, files))


def compare(
    sweeps: Annotated[Iterable[Location], Argument("Sweep files, or sweeps' names.", "SWEEP...", repeats=True)],
    *,
    out: Out = None,
    force: Force = False,
    store: Store = None,
    namespace: Namespace = None,
    context: KubeContext = None,
) -> Json:
    """Put several sweeps on one set of charts and in one table."""
    from noisekit.api.plans import find_plan
    from noisekit.outputs import Outputs
    from noisekit.sweep.lookup import distinct_slug
    from noisekit.sweep.results.compare import compare

    given = list(sweeps)
    plans = [find_plan(sweep, store, namespace, context) for sweep in given]
    joined_names = "+".join(distinct_slug(opened, plan) for opened, plan in plans)
    folder = out or REPORTS / joined_names[:MAX_FOLDER_NAME]
    outputs = Outputs(*given, force=force)
    check_page(outputs, "compare", folder)
    table, files = compare(plans, list(map(str, given)))
    return as_json(table, report=write_page(outputs, "compare", folder, files))
