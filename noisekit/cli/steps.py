"""A sweep's steps one at a time, as a pod or a Slurm array calls them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from noisekit import api
from noisekit.api import edges
from noisekit.api.options import Argument, CheckpointSeconds, Option, Overrides, Store, Sweep
from noisekit.cli import output
from noisekit.cli.commands import AsJson, command
from noisekit.cli.datasets import describe_dataset, print_dataset
from noisekit.cli.sweeps import show_summary
from noisekit.errors import IncompleteError, describe
from noisekit.stopping import Stop
from noisekit.temporary import scratch_folder
from noisekit.trainers import CHECKPOINT_SECONDS, Precision

if TYPE_CHECKING:
    from noisekit.sweep.run.scheduler import Scheduler

app = typer.Typer(help="Run one step of a sweep: plan, execute or aggregate.", no_args_is_help=True)

PlanKey = Annotated[str, Argument("The key that `step plan` printed.", "PLAN")]
ArgoOutputs = Annotated[Path | None, Option("Also write the step's outputs here, for Argo.", "DIR")]


@contextmanager
def _scheduler(outputs: Path | None) -> Iterator["Scheduler"]:
    """Whatever runs this step. It is told if the step fails."""
    from noisekit.sweep.run.scheduler import Scheduler

    scheduler = Scheduler()
    if outputs:
        from noisekit.pipelines.pod import Argo

        scheduler = Argo(outputs)
    try:
        yield scheduler
    except Exception as error:
        scheduler.outcome(describe(error))
        raise


@command(app)
def plan(
    sweep: Sweep,
    store: Store = None,
    overrides: Overrides = (),
    precision: Annotated[Precision | None, Option("Of the machines that will train. [default: this one's]")] = None,
    max_seeds: Annotated[int, Option("Plan a rerun: add one seed, up to this many.", min=0, max=1000)] = 0,
    outputs: ArgoOutputs = None,
    as_json: AsJson = False,
) -> None:
    """Check the data, put it and the plan in the store, and print the plan's key."""
    from noisekit.storage.store import open_store
    from noisekit.sweep.prepare import prepare
    from noisekit.sweep.preview import preview
    from noisekit.sweep.requests import find_request
    from noisekit.sweep.reruns import unfinished

    with _scheduler(outputs) as scheduler:
        opened = open_store(store)
        request = find_request(opened, str(sweep), overrides)
        made, dataset = prepare(request.sweep, opened, origin=request.origin, precision=precision, max_seeds=max_seeds)
        work = preview(made, dataset)
        scheduler.planned(made, dataset, unfinished(opened, made, rerun=max_seeds > 0))
        scheduler.outcome(work.describe())
    for line in [*work.findings, work.describe()]:
        output.say(line)
    output.show(edges.as_json(work), as_json, lambda _: print(made.key))


@command(app)
def execute(
    plan: PlanKey,
    run: Annotated[str, Argument("A run's digest, its label, its index from 0, or `refiner`.", "RUN")],
    store: Store = None,
    threads: Annotated[int | None, Option("CPU threads. [default: $OMP_NUM_THREADS, or all]", min=1)] = None,
    checkpoint_seconds: CheckpointSeconds = CHECKPOINT_SECONDS,
    job: Annotated[str | None, Option("Names what retries this step, so that it can give up.")] = None,
    retries: Annotated[int, Option("How often that job has retried it.", min=0)] = 0,
    outputs: ArgoOutputs = None,
    as_json: AsJson = False,
) -> None:
    """Do what one run still needs, and print its AP. SIGTERM makes it save its place."""
    stop = Stop()
    stop.listen()  # before the slow imports
    from noisekit.cli.progress import Display
    from noisekit.storage.store import open_store
    from noisekit.sweep.plan import load_plan
    from noisekit.sweep.run.attempt import Context
    from noisekit.sweep.run.execute import execute
    from noisekit.sweep.run_folder import RunFolder

    with _scheduler(outputs) as scheduler, scratch_folder() as scratch, Display(scheduler) as progress:
        context = Context(
            scratch=scratch,
            threads=threads,
            job=job,
            retries=retries,
            checkpoint_seconds=checkpoint_seconds,
            progress=progress,
            stop=stop,
        )
        opened = open_store(store)
        loaded = load_plan(opened, plan)
        scores = execute(RunFolder(opened, loaded, loaded.find(run)), context)
    if scores is None:
        print("null" if as_json else "The refiner is trained.")
        return
    document = edges.as_json(scores)
    ap_by_kind = {kind: f"{document[kind]['AP']:.4f}" for kind in output.kinds_in(document)}
    scheduler.scored(ap_by_kind)
    line = ", ".join(f"{kind} AP {ap}" for kind, ap in ap_by_kind.items())
    output.show(document, as_json, lambda _: print(line))


@command(app)
def aggregate(plan: PlanKey, store: Store = None, outputs: ArgoOutputs = None, as_json: AsJson = False) -> None:
    """Fit and report on the runs that have finished. Fails, after that, if some have not."""
    from noisekit.storage.store import open_store
    from noisekit.sweep.plan import load_plan
    from noisekit.sweep.results.aggregate import aggregate

    with _scheduler(outputs) as scheduler:
        opened = open_store(store)
        loaded = load_plan(opened, plan)
        result, files = aggregate(opened, loaded)
        summary = edges.as_json(result)
        scheduler.reported_on(files)
        scheduler.outcome(summary["finding"])
        show_summary(summary, as_json)
        if missing := summary["missing"]:
            raise IncompleteError(f"The report is partial: {len(missing)} of {len(loaded.runs)} runs are missing.")


@command(app, hidden=True)
def data(request: Annotated[str, Argument()], store: Store = None, outputs: ArgoOutputs = None) -> None:
    """Build the dataset that `noisekit data --pod` asked for."""
    from noisekit.cli.progress import Display
    from noisekit.storage import documents
    from noisekit.storage.store import open_store

    with _scheduler(outputs) as scheduler, scratch_folder() as scratch, Display() as progress:
        asked = documents.read(open_store(store), request, dict)
        built = api.data(
            asked["name"],
            asked["sources"],
            download=asked["download"],
            mirror=asked["mirror"],
            downloads=scratch,
            store=store,
            progress=progress,
        )
        scheduler.outcome(describe_dataset(built))
    print_dataset(built)
