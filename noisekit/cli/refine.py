"""Commands that repair boxes."""

import typer

from noisekit import api
from noisekit.api.options import Json
from noisekit.cli import output
from noisekit.cli.commands import AsJson, Options, command
from noisekit.stopping import Stop

MOVES_LISTED = 10

app = typer.Typer(help="Repair noisy boxes, with a network that learns from a few good ones.", no_args_is_help=True)


@command(app, api.refine_train)
def train(options: Options, as_json: AsJson = False) -> None:
    stop = Stop()
    stop.listen()
    from noisekit.cli.progress import Display

    with Display() as progress:
        summary = api.refine_train(**options, progress=progress, stop=stop)
    output.show(summary, as_json, _print_training)


def _print_training(summary: Json) -> None:
    output.print_lines(["Wrote {model}: {steps:,} steps on {boxes:,} boxes in {images:,} images.".format(**summary)])


@command(app, api.refine_apply)
def apply(options: Options, as_json: AsJson = False) -> None:
    from noisekit.cli.progress import Display

    with Display() as progress:
        summary = api.refine_apply(**options, progress=progress)
    output.show(summary, as_json, lambda summary: _print_repair(summary, options["target"]))


def _print_repair(summary: Json, target: str) -> None:
    if moves := summary["most_moved"][:MOVES_LISTED]:
        rows = [(move["id"], move["image"], move["class_name"], move["iou"]) for move in moves]
        output.print_table(("id", "image", "class", "IoU with the old box"), rows)
        print()
    moved = "Moved {moved:,} of {objects:,} boxes. They seemed about as noisy as relative noise at {estimate:.2f}."
    output.print_lines([moved.format(**summary), f"Wrote {target}", f"Gallery: {summary['report']}"])
