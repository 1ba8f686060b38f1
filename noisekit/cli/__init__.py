"""The command line. Commands are thin, and import what they need only when they run."""

import io
import logging
import os
import sys
from typing import Annotated

import typer

from noisekit import __version__
from noisekit.cli import audits, cluster, datasets, forecasts, labels, operating, refine, steps, sweeps
from noisekit.cli.output import printable
from noisekit.errors import NoisekitError
from noisekit.stopping import interrupt_on_termination

app = typer.Typer(
    help="Measure how much accuracy imprecise boxes and masks cost a detector. Start with: noisekit run demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(sweeps.app)
app.add_typer(cluster.app)
app.add_typer(operating.app)
app.add_typer(labels.app)
app.add_typer(datasets.app)
app.add_typer(forecasts.app)
app.add_typer(audits.app)
app.add_typer(refine.app, name="refine")
app.add_typer(steps.app, name="step")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None: ...


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not end a sweep
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("noisekit").addHandler(logging.StreamHandler())
    interrupt_on_termination()
    if threads := os.environ.get("OMP_NUM_THREADS"):  # the scorer's pool has a variable of its own
        os.environ.setdefault("RAYON_NUM_THREADS", threads)
    try:
        app(prog_name="noisekit")
    except NoisekitError as error:
        print("Error:", "\n".join(map(printable, str(error).splitlines())), file=sys.stderr)
        sys.exit(error.exit_status)
    except MemoryError:
        sys.exit("Error: memory ran out. Use a machine with more, or a subset of the data.")
