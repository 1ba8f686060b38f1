"""A sweep's steps one at a time, as a pod or a Slurm array calls them."""

from pathlib import Path
from typing import Annotated

import typer

from noisekit.cli import output
from noisekit.cli.options import CheckpointOption, JsonOption, SetOption, StoreOption, SweepArgument
from noisekit.errors import IncompleteError
from noisekit.sweep import CHECKPOINT_SECONDS
from noisekit.temporary import scratch_folder
from noisekit.train import Precision

app = typer.Typer(help="Run one step of a sweep: plan, execute or aggregate.", no_args_is_help=True)

PlanArgument = Annotated[str, typer.Argument(metavar="PLAN", help="The key that `step plan` printed.")]
OutputsOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Also write the step's outputs here, for Argo.")
]


@app.command()
def plan(
    sweep: SweepArgument,
    store: StoreOption = None,
    overrides: SetOption = None,
    precision: Annotated[
        Precision | None, typer.Option(help="Of the machines that will train. [default: this one's]")
    ] = None,
    max_seeds: Annotated[int, typer.Option(min=0, max=1000, help="Plan a rerun: add one seed, up to this many.")] = 0,
    outputs: OutputsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the data, put it and the plan in the store, and print the plan's key."""
    from noisekit.pipelines import pod, requests
    from noisekit.store import open_store
    from noisekit.sweep import local, reruns

    argo = pod.Outputs(outputs)
    with argo.reporting_errors():
        opened = open_store(store)
        request = requests.find_request(opened, sweep, overrides or ())
        made, dataset = local.plan_here(
            request.sweep, opened, origin=request.origin, precision=precision, max_seeds=max_seeds
        )
        preview = local.preview(made, dataset)
        argo.planned(made, dataset, reruns.unfinished(opened, made, rerun=max_seeds > 0))
    argo.outcome(output.describe(preview))
    for line in [*preview["findings"], output.describe(preview)]:
        output.say(line)
    if as_json:
        output.print_json(preview)
    else:
        print(preview["plan"])


@app.command()
def execute(
    plan: PlanArgument,
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A run's digest, its label, its index from 0, or `refiner`.")
    ],
    store: StoreOption = None,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads. [default: $OMP_NUM_THREADS, or all]")] = None,
    checkpoint_seconds: CheckpointOption = CHECKPOINT_SECONDS,
    job: Annotated[str | None, typer.Option(help="Names what retries this step, so that it can give up.")] = None,
    retries: Annotated[int, typer.Option(min=0, help="How often that job has retried it.")] = 0,
    outputs: OutputsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Do what one run still needs, and print its AP. SIGTERM makes it save its place."""
    from noisekit.sweep.stopping import Stop

    (stop := Stop()).listen()
    from noisekit.pipelines import pod
    from noisekit.store import open_store
    from noisekit.sweep import execute as step
    from noisekit.sweep.attempt import Context
    from noisekit.sweep.plan import load_plan
    from noisekit.sweep.runs import RunFolder

    argo, logs = pod.Outputs(outputs), {phase: output.Log(what) for phase, what in output.PHASES.items()}

    def progress(phase: str, done: int, total: int) -> None:
        argo.progress(phase, done, total)
        logs[phase](done, total)

    with argo.reporting_errors(), scratch_folder() as scratch:
        context = Context(scratch, threads, checkpoint_seconds, progress, stop, job, retries)
        loaded = load_plan(opened := open_store(store), plan)
        scores = step.execute(RunFolder(opened, loaded, loaded.find(run)), context)
    kinds = (("box", scores["box"]), ("mask", scores["mask"])) if scores else ()
    values = {kind: f"{own['AP']:.4f}" for kind, own in kinds if own}
    for kind, value in values.items():
        argo.write(f"{kind}-ap", value)
    if as_json:
        output.print_json(scores)
    else:
        print(", ".join(f"{kind} AP {value}" for kind, value in values.items()) or "The refiner is trained.")


@app.command()
def aggregate(
    plan: PlanArgument, store: StoreOption = None, outputs: OutputsOption = None, as_json: JsonOption = False
) -> None:
    """Fit and report on the runs that have finished. Fails, after that, if some have not."""
    from noisekit.pipelines import pod
    from noisekit.store import open_store
    from noisekit.sweep import aggregate as step
    from noisekit.sweep.plan import load_plan

    argo = pod.Outputs(outputs)
    with argo.reporting_errors():
        opened = open_store(store)
        summary, files = step.aggregate(opened, load_plan(opened, plan))
        argo.write_all({f"report/{name.removeprefix('report/')}": data for name, data in files.items()})
        argo.outcome(summary["finding"])
        output.print_result(summary, as_json)
        if missing := len(summary["missing"]):
            raise IncompleteError(
                f"The report is partial: {missing} of {missing + len(summary['runs'])} runs are missing."
            )


@app.command(hidden=True)
def data(request: str, store: StoreOption = None, outputs: OutputsOption = None) -> None:
    """Build the dataset that `noisekit data --pod` asked for."""
    from noisekit import api
    from noisekit.pipelines import pod
    from noisekit.store import open_store
    from noisekit.sweep import documents

    argo = pod.Outputs(outputs)
    with argo.reporting_errors(), scratch_folder() as scratch:
        asked = documents.read(open_store(store), request, dict)
        built = api.data(
            asked["name"],
            asked["sources"],
            download=asked["download"],
            mirror=asked["mirror"],
            downloads=scratch,
            store=store,
            progress=output.Log("files downloaded"),
        )
    argo.outcome(output.describe_dataset(built))
    output.print_dataset(built)
