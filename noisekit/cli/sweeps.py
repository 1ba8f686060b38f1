"""Commands on whole sweeps."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from noisekit import api
from noisekit.cli import output
from noisekit.cli.options import (
    CheckpointOption,
    ContextOption,
    DryRunOption,
    ForceOption,
    JsonOption,
    NamespaceOption,
    OutOption,
    SetOption,
    StoreOption,
    SweepArgument,
)
from noisekit.errors import IncompleteError
from noisekit.sweep import CHECKPOINT_SECONDS

app = typer.Typer()


@app.command()
def run(
    sweep: SweepArgument,
    store: StoreOption = None,
    overrides: SetOption = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Runs at once. [default: one for each GPU, or core]")] = None,
    dry_run: DryRunOption = False,
    checkpoint_seconds: CheckpointOption = CHECKPOINT_SECONDS,
    as_json: JsonOption = False,
) -> None:
    """Run a sweep on this machine, to a report."""
    if dry_run:
        preview = api.dry_run(sweep, store=store, overrides=overrides or ())
        (output.print_json if as_json else output.print_preview)(preview)
        return
    from noisekit.cli.progress import Bars

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background job with it ignored
    try:
        summary = api.run(
            sweep,
            store=store,
            overrides=overrides or (),
            jobs=jobs,
            checkpoint_seconds=checkpoint_seconds,
            watcher=Bars(),
        )
    except KeyboardInterrupt:
        output.say("Stopped. The same command goes on from here.")
        raise typer.Exit(130) from None
    output.print_result(summary, as_json)
    if statuses := {run["exit_status"] for run in summary["missing"]}:
        raise typer.Exit(statuses.pop() if len(statuses) == 1 else 1)


@app.command()
def report(
    sweep: SweepArgument,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="[default: noisekit-reports/NAME]")] = None,
    force: ForceOption = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a sweep's report, as it now stands, into a local folder."""
    summary = api.report(sweep, out=out, force=force, store=store, namespace=namespace, context=context)
    output.print_result(summary, as_json)
    if summary["missing"]:
        raise typer.Exit(IncompleteError.exit_status)


@app.command()
def compare(
    sweeps: Annotated[list[str], typer.Argument(metavar="SWEEP...", help="Sweep files, or sweeps' names.")],
    out: OutOption = None,
    force: ForceOption = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put several sweeps on one set of charts and in one table."""
    compared = api.compare(sweeps, out=out, force=force, store=store, namespace=namespace, context=context)
    if as_json:
        output.print_json(compared)
        return
    rows = [
        (
            *(row[key] for key in ("sweep", "kind", "clean", "at_highest_level")),
            *("-" if row[key] is None else f"{row[key]:+.4f}" for key in ("slope", "slope_low", "slope_high")),
        )
        for row in compared["sweeps"]
    ]
    output.print_table(("sweep", "AP", "clean", "highest level", "slope", "95% from", "to"), rows)
    output.print_lines(["", *compared["warnings"], f"Report: {compared['report']}"])
