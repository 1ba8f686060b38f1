"""A sweep's steps one at a time, as a pod or a Slurm array calls them."""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from noisekit.cli import output
from noisekit.cli.options import CheckpointOption, JsonOption, SetOption, StoreOption, SweepArgument
from noisekit.sweep import CHECKPOINT_SECONDS

LOG_SECONDS = 30

app = typer.Typer(help="Run one step of a sweep: plan, execute or aggregate.", no_args_is_help=True)

PlanArgument = Annotated[str, typer.Argument(metavar="PLAN", help="The key that `step plan` printed.")]


@app.command()
def plan(
    sweep: SweepArgument, store: StoreOption = None, overrides: SetOption = None, as_json: JsonOption = False
) -> None:
    """Check the data, put it and the plan in the store, and print the plan's key."""
    from noisekit.pipelines.builtin import find_sweep
    from noisekit.store import open_store
    from noisekit.sweep import local

    preview = local.preview(*local.plan_here(find_sweep(sweep, overrides or ()), open_store(store)))
    for line in [*preview["findings"], output.describe(preview)]:
        output.say(line)
    if as_json:
        output.print_json(preview)
    else:
        print(preview["plan"])


@app.command()
def execute(
    plan: PlanArgument,
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's digest, or its index in the plan, from 0.")],
    store: StoreOption = None,
    threads: Annotated[int | None, typer.Option(min=1, help="CPU threads. [default: all]")] = None,
    checkpoint_seconds: CheckpointOption = CHECKPOINT_SECONDS,
) -> None:
    """Do what one run still needs, and print its scores as JSON. SIGTERM makes it save its place."""
    from noisekit.store import open_store
    from noisekit.sweep import execute as step
    from noisekit.sweep.plan import load_plan
    from noisekit.sweep.runs import RunFolder

    logged = -float("inf")

    def progress(phase: str, done: int, total: int) -> None:
        nonlocal logged
        if time.monotonic() - logged > LOG_SECONDS:
            logged = time.monotonic()
            output.say(f"{phase}: {done:,} of {total:,}")

    with tempfile.TemporaryDirectory(prefix="noisekit-") as scratch:
        context = step.Context(Path(scratch), threads, checkpoint_seconds, progress)
        context.stop.listen()
        loaded = load_plan(opened := open_store(store), plan)
        output.print_json(step.execute(RunFolder(opened, loaded, loaded.find(run)), context))


@app.command()
def aggregate(plan: PlanArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Fit and report on the runs that have finished. Fails, after that, if some have not."""
    from noisekit.store import open_store
    from noisekit.sweep import aggregate as step
    from noisekit.sweep.plan import load_plan

    opened = open_store(store)
    output.finish(step.aggregate(opened, load_plan(opened, plan)), as_json)
