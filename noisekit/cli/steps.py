"""A sweep's steps one at a time, as a pod or a Slurm array calls them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any

import typer

from noisekit import api
from noisekit.api import edges
from noisekit.api.options import Argument, CheckpointSeconds, Location, Option, Overrides, Store, Sweep
from noisekit.cli import output
from noisekit.cli.commands import AsJson, command
from noisekit.cli.datasets import describe_dataset, print_dataset
from noisekit.cli.sweeps import show_summary
from noisekit.errors import IncompleteError, describe
from noisekit.stopping import Stop
from noisekit.temporary import scratch_folder
from noisekit.trainers import MOST_RUNS_TOGETHER, Precision

if TYPE_CHECKING:
    from noisekit.storage.store import Store as AnyStore
    from noisekit.sweep.run.scheduler import Scheduler

app = typer.Typer(help="Run one step of a sweep: plan, execute or aggregate.", no_args_is_help=True)

NO_GPU = ("", "-1", "NoDevFiles")  # values of CUDA_VISIBLE_DEVICES. The last is Slurm's.

PlanKey = Annotated[str, Argument("The key that `step plan` printed.", "PLAN")]
RunsPerGpu = Annotated[int, Option("For Argo: a level's runs in one pod.", min=1, max=MOST_RUNS_TOGETHER)]
ArgoOutputs = Annotated[Path | None, Option("Also write the step's outputs here, for Argo.", "DIR")]


@contextmanager
def _step(store: Location | None, outputs: Path | None) -> Iterator[tuple[AnyStore, Scheduler]]:
    """The store, and whatever runs this step, which is told if the step fails."""
    from noisekit.storage.store import open_store
    from noisekit.sweep.run.scheduler import Scheduler

    scheduler = Scheduler()
    if outputs:
        from noisekit.pipelines.pod import Argo

        scheduler = Argo(outputs)
    try:
        opened = open_store(store)
        with scheduler.attending(opened):
            yield opened, scheduler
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
    runs_per_gpu: RunsPerGpu = 1,
    outputs: ArgoOutputs = None,
    as_json: AsJson = False,
) -> None:
    """Check the data, put it and the plan in the store, and print the plan's key."""
    from noisekit.sweep.prepare import prepare
    from noisekit.sweep.preview import preview
    from noisekit.sweep.requests import find_request
    from noisekit.sweep.reruns import unfinished

    with _step(store, outputs) as (opened, scheduler):
        request = find_request(opened, str(sweep), overrides)
        made, dataset = prepare(request.sweep, opened, origin=request.origin, precision=precision, max_seeds=max_seeds)
        work = preview(made, dataset)
        scheduler.planned(made, dataset, unfinished(opened, made, rerun=max_seeds > 0), runs_per_gpu)
        scheduler.outcome(work.describe())
    for line in [*work.findings, work.describe()]:
        output.say(line)
    output.show(edges.as_json(work), as_json, lambda _: print(made.key))


@command(app)
def execute(
    plan: PlanKey,
    run: Annotated[list[str], Argument("A run's digest, its label, its index from 0, or `refiner`.", "RUN...")],
    store: Store = None,
    threads: Annotated[int | None, Option("CPU threads. [default: $OMP_NUM_THREADS, or all]", min=1)] = None,
    checkpoint_seconds: CheckpointSeconds = None,
    job: Annotated[str | None, Option("Names what retries this step, so that it can give up.")] = None,
    retries: Annotated[int, Option("How often that job has retried it.", min=0)] = 0,
    needs_gpu: Annotated[bool, Option("Fail if no GPU works. [default: if $CUDA_VISIBLE_DEVICES names one]")] = False,
    outputs: ArgoOutputs = None,
    as_json: AsJson = False,
) -> None:
    """Do what a run still needs, and print its AP. Several train at once. SIGTERM makes them save their place."""
    stop = Stop()
    stop.listen()  # before the slow imports
    from noisekit.cli.progress import Display
    from noisekit.sweep.plan import load_plan
    from noisekit.sweep.run import together
    from noisekit.sweep.run.attempt import Context
    from noisekit.sweep.run.execute import execute
    from noisekit.sweep.run_folder import RunFolder

    with _step(store, outputs) as (opened, scheduler), scratch_folder() as scratch, Display(scheduler) as progress:
        context = Context(
            scratch=scratch,
            threads=threads,
            job=job,
            retries=retries,
            how_lost=scheduler.how_lost(),
            needs_gpu=needs_gpu or os.environ.get("CUDA_VISIBLE_DEVICES", "") not in NO_GPU,
            checkpoint_seconds=checkpoint_seconds,
            progress=progress,
            stop=stop,
        )
        loaded = load_plan(opened, plan)
        runs = together.find_runs(loaded, run)
        if len(runs) > 1 and (failures := together.execute_together(opened, loaded, runs, context)):
            raise together.error_for(failures)
        scores = {each.label: execute(RunFolder(opened, loaded, each), context) for each in runs}
    _show_scores({label: each and edges.as_json(each) for label, each in scores.items()}, scheduler, as_json)


def _show_scores(documents: dict[str, Any], scheduler: Scheduler, as_json: bool) -> None:
    """`documents` are each run's scores by its label. A refiner has none."""
    lines = []
    aps_by_kind = defaultdict(list)
    for label, document in documents.items():
        aps = {kind: document[kind]["AP"] for kind in output.kinds_in(document)} if document else {}
        line = ", ".join(f"{kind} AP {ap:.4f}" for kind, ap in aps.items()) or "The refiner is trained."
        lines.append(f"{label}: {line}" if len(documents) > 1 else line)
        for kind, ap in aps.items():
            aps_by_kind[kind].append(ap)
    scheduler.scored({kind: f"{fmean(aps):.4f}" for kind, aps in aps_by_kind.items()})
    shown = documents if len(documents) > 1 else next(iter(documents.values()))
    output.show(shown, as_json, lambda _: print(*lines, sep="\n"))


@command(app)
def aggregate(plan: PlanKey, store: Store = None, outputs: ArgoOutputs = None, as_json: AsJson = False) -> None:
    """Fit and report on the runs that have finished. Fails, after that, if some have not."""
    from noisekit.sweep.plan import load_plan
    from noisekit.sweep.results.aggregate import aggregate

    with _step(store, outputs) as (opened, scheduler):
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

    with _step(store, outputs) as (opened, scheduler), scratch_folder() as scratch, Display() as progress:
        asked = documents.read(opened, request, dict)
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


@command(app, hidden=True)
def trial(
    request: Annotated[str, Argument()],
    folder: Annotated[str, Argument()],
    precision: Annotated[Precision, Option()],
    store: Store = None,
    outputs: ArgoOutputs = None,
) -> None:
    """Plan the sweep that `noisekit estimate --pod` asked about, into a folder of the store."""
    from noisekit.sweep.estimate.trial import prepare
    from noisekit.sweep.requests import find_request

    with _step(store, outputs) as (opened, scheduler):
        made, dataset = prepare(find_request(opened, request).sweep, opened, folder, precision)
        scheduler.planned(made, dataset, runs=[], runs_per_gpu=1)


@command(app, hidden=True)
def rehearse(
    plan: PlanKey,
    threads: Annotated[int, Option(min=1)],
    runs_per_gpu: RunsPerGpu = 1,
    needs_gpu: Annotated[bool, Option()] = False,
    store: Store = None,
    outputs: ArgoOutputs = None,
) -> None:
    """Time as many runs as would share a pod, and put the timings beside the plan."""
    from noisekit.pipelines.names import TIMINGS
    from noisekit.storage import documents
    from noisekit.sweep.estimate.rehearsal import rehearse_together
    from noisekit.sweep.plan import load_plan
    from noisekit.sweep.run import together

    with _step(store, outputs) as (opened, _):
        loaded = load_plan(opened, plan)
        slots = together.sharing(max(map(len, together.groups(loaded.runs, runs_per_gpu))), threads)
        timings = rehearse_together(opened, loaded, slots, needs_gpu=needs_gpu)
        documents.write(opened, f"{loaded.folder}/{TIMINGS}", timings)
