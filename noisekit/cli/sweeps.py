"""Commands on whole sweeps."""

import signal
from collections import defaultdict
from statistics import fmean

import typer

from noisekit import api
from noisekit.api.options import DryRun, Json
from noisekit.cli import output
from noisekit.cli.commands import AsJson, Options, command
from noisekit.errors import IncompleteError, NoisekitError, StoppedError

INTERRUPTED = 130
METRICS = ("AP", "AP50", "AP75")

app = typer.Typer()


@command(app, api.run)
def run(options: Options, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    if dry_run:
        preview = api.dry_run(options["sweep"], store=options["store"], overrides=options["overrides"])
        output.show(preview, as_json, _print_preview)
        return
    from noisekit.cli.progress import Display

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts a background job with it ignored
    try:
        with Display() as progress:
            summary = api.run(**options, progress=progress)
    except KeyboardInterrupt:
        output.say("Stopped. The same command goes on from here.")
        raise typer.Exit(INTERRUPTED) from None
    except StoppedError as stop:
        output.say(str(stop))
        raise typer.Exit(stop.exit_status) from None
    show_summary(summary, as_json)
    statuses = {missing["exit_status"] for missing in summary["missing"]}
    if statuses:
        raise typer.Exit(statuses.pop() if len(statuses) == 1 else NoisekitError.exit_status)


@command(app, api.report)
def report(options: Options, as_json: AsJson = False) -> None:
    summary = api.report(**options)
    show_summary(summary, as_json)
    if summary["missing"]:
        raise typer.Exit(IncompleteError.exit_status)


@command(app, api.compare)
def compare(options: Options, as_json: AsJson = False) -> None:
    output.show(api.compare(**options), as_json, _print_comparison)


def _level_label(level: float, arm: str) -> str:
    return f"{level:g}" if arm == "noisy" else f"{level:g} {arm}"


def _print_preview(document: Json) -> None:
    import msgspec

    from noisekit.sweep.preview import Preview

    preview = msgspec.convert(document, Preview)
    output.print_lines([preview.describe()])
    rows = [(_level_label(run.level, run.arm), run.seed, run.digest, run.state_in_words) for run in preview.runs]
    output.print_table(("level", "seed", "run", "state"), rows)
    output.print_lines(preview.findings)


def show_summary(summary: Json, as_json: bool) -> None:
    output.show(summary, as_json, _print_summary)
    for run in summary["missing"]:
        output.say(f"Missing: level {_level_label(run['level'], run['arm'])}, seed {run['seed']}: {run['reason']}")


def _print_summary(summary: Json) -> None:
    if summary["runs"]:
        _print_means(summary)
    words = [summary["finding"], *summary["conclusions"], *summary["caveats"]]
    output.print_lines(["", *words, f"Report: {summary['report']}"])


def _print_means(summary: Json) -> None:
    """A row for each level and arm, over its seeds."""
    groups = defaultdict(list)
    for run in summary["runs"]:
        groups[run["level"], run["arm"]].append(run)
    for point in summary["forecast"]:
        if not point["trained"]:
            groups[point["level"], "forecast"].append(point)
    columns = [(kind, metric) for kind in output.kinds_in(summary["runs"][0]) for metric in METRICS]
    rows = []
    for (level, arm), points in sorted(groups.items()):
        seeds = None if arm == "forecast" else len(points)
        means = [fmean(point[kind][metric] for point in points) for kind, metric in columns]
        rows.append((_level_label(level, arm), seeds, *means))
    output.print_table(("level", "seeds", *map(" ".join, columns)), rows)


def _print_comparison(comparison: Json) -> None:
    rows = []
    for row in comparison["sweeps"]:
        slopes = ["-" if row[key] is None else f"{row[key]:+.4f}" for key in ("slope", "slope_low", "slope_high")]
        rows.append((row["sweep"], row["kind"], row["clean"], row["at_highest_level"], *slopes))
    output.print_table(("sweep", "AP", "clean", "highest level", "slope", "95% from", "to"), rows)
    output.print_lines(["", *comparison["warnings"], f"Report: {comparison['report']}"])
