"""The command that compares two annotation passes."""

import gc

import typer

from noisekit import api
from noisekit.api.options import Json
from noisekit.cli import output
from noisekit.cli.commands import AsJson, Options, command

VERDICT_STATUS = {"pass": 0, "fail": 5, "inconclusive": 6}
MEASURES = {"mean_iou": "IoU", "bias": "bias", "spread": "spread"}

app = typer.Typer()


@command(app, api.audit)
def audit(options: Options, as_json: AsJson = False) -> None:
    gc.disable()
    summary = api.audit(**options)
    output.show(summary, as_json, _print_audit)
    if summary["verdict"]:
        raise typer.Exit(VERDICT_STATUS[summary["verdict"]["outcome"]])


def _print_audit(summary: Json) -> None:
    columns = [(kind, measure) for kind in ("box", "mask") if summary[kind] for measure in MEASURES]
    rows = []
    for size, figures in {"all": summary, **summary["by_size"]}.items():
        values = [figures[kind][measure] if figures[kind] else None for kind, measure in columns]
        rows.append((size, figures["pairs"], figures["missing"], *values))
    titles = [f"{kind} {MEASURES[measure]}" for kind, measure in columns]
    output.print_table(("size", "pairs", "missing", *titles), rows)

    reasons = summary["verdict"]["reasons"] + summary["verdict"]["notes"] if summary["verdict"] else []
    unknown = summary["cost"]["unknown"] if summary["cost"] else []
    output.print_lines(["", *summary["findings"], *reasons, *unknown, f"Report: {summary['report']}"])
