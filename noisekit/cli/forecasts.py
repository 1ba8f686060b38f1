"""The command that forecasts without training."""

from pathlib import Path

import typer

from noisekit import api
from noisekit.api.options import Json
from noisekit.cli import output
from noisekit.cli.commands import AsJson, Options, command

METRICS = ("AP", "APs", "APm", "APl")

app = typer.Typer()


@command(app, api.forecast)
def forecast(options: Options, as_json: AsJson = False) -> None:
    from noisekit.cli.progress import Display

    with Display() as progress:
        summary = api.forecast(**options, progress=progress)
    output.show(summary, as_json, _print_forecast)


def _print_forecast(summary: Json) -> None:
    columns = [(kind, metric) for kind in output.kinds_in(summary["forecast"][0]) for metric in METRICS]
    rows = []
    for point in summary["forecast"]:
        source = "trained" if point["trained"] else "forecast"
        rows.append((f"{point['level']:g}", source, *(point[kind][metric] for kind, metric in columns)))
    output.print_table(("level", "", *map(" ".join, columns)), rows)
    lines = ["", *summary["conclusions"], *summary["caveats"]]
    if summary["acceptance"]:
        lines.append(f"Acceptance sheet: {Path(summary['report']).with_name('acceptance.json')}")
    output.print_lines([*lines, f"Report: {summary['report']}"])
