"""Commands for whoever looks after sweeps and their store."""

from collections import Counter
from typing import Any

import typer

from noisekit import api
from noisekit.api.options import Json
from noisekit.cli import output
from noisekit.cli.commands import AsJson, Options, command
from noisekit.units import in_bytes, in_time

MOST_PATHS_SHOWN = 30

app = typer.Typer()


@command(app, api.estimate)
def estimate(options: Options, as_json: AsJson = False) -> None:
    from noisekit.cli.progress import Display

    output.show(api.estimate(**options, progress=Display()), as_json, _print_estimate)


@command(app, api.status)
def status(options: Options, as_json: AsJson = False) -> None:
    output.show(api.status(**options), as_json, print_status)


@command(app, api.stop)
def stop(options: Options, as_json: AsJson = False) -> None:
    output.show(api.stop(**options), as_json, _print_stopped)


@command(app, api.list)
def list_(options: Options, as_json: AsJson = False) -> None:
    output.show(api.list(**options), as_json, _print_listing)


@command(app, api.prune)
def prune(options: Options, as_json: AsJson = False) -> None:
    output.show(api.prune(**options), as_json, _print_pruned)


@command(app, api.export)
def export(options: Options, as_json: AsJson = False) -> None:
    def print_files(exported: Json) -> None:
        output.print_lines([f"The model of {exported['run']}:", *exported["files"]])

    output.show(api.export(**options), as_json, print_files)


def _print_estimate(estimate: Json) -> None:
    left = f"{estimate['runs_left']} of {estimate['runs']} runs are left"
    lines = [f"{estimate['name']}: about {in_time(estimate['seconds'])}. {left}."]
    if estimate["device"]:
        lines += [f"  {title:<12}{text}" for title, text in _details(estimate).items()]
    output.print_lines([*lines, *estimate["notices"]])


def _details(estimate: Json) -> dict[str, str]:
    def size(name: str) -> str:
        return in_bytes(estimate[f"{name}_bytes"])

    unit = "GPU" if estimate["gpu_hours"] else "machine"
    step = f"{1000 * estimate['step_seconds']:,.0f} ms a step"
    details = {
        "Device": f"{estimate['device']}: {step}, with {estimate['runs_at_once']} at once",
        "Time": f"{estimate['gpu_hours'] or estimate['machine_hours']:,.2f} {unit} hours",
    }
    if estimate["cost"] is not None:
        details["Cost"] = f"{estimate['cost']:,.2f}, without storage and traffic"
    if estimate["gpu_memory_bytes"]:
        details["GPU memory"] = f"{size('gpu_memory')} at most"
    details["Store"] = f"{size('stored')} more"
    if estimate["checkpoint_bytes"]:
        details["Store"] += f", and {size('checkpoint')} of checkpoints meanwhile"
    if estimate["scratch_bytes"]:
        details["Disk"] = f"{size('scratch')} on each machine, for the images"
        details["Traffic"] = f"{size('download')} from the store, and {size('upload')} to it"
    return details


def print_status(status: Json) -> None:
    name = f"{status['workflow']}: " if status["workflow"] else ""
    left = f"About {in_time(status['seconds_left'])} of training are left." if status["seconds_left"] else ""
    output.print_lines([" ".join(filter(None, [f"{name}{status['phase']}.", status["detail"], left]))])
    rows = []
    for step in status["steps"]:
        rows += [_status_row(step), *(_status_row(run, indent="  ") for run in step["runs"])]
    columns = ["step", "phase", "attempts", "loss", "time left", "box AP", "mask AP", ""]
    if not status["workflow"]:
        columns.remove("attempts")
    output.print_table(columns, [[row[column] for column in columns] for row in rows])
    if status["schedule"]:
        print(f"Scheduled: {status['schedule']}")
    if status["url"]:
        print(status["url"])


def _status_row(step: Json, indent: str = "") -> dict[str, Any]:
    phase = step["phase"]
    if phase in ("Running", "Stopped") and step["percent"] is not None:
        phase += f" {step['percent']}%"
    return {
        "step": indent + step["step"],
        "phase": phase,
        "attempts": step["attempts"],
        "loss": step["loss"],
        "time left": None if step["seconds_left"] is None else in_time(step["seconds_left"]),
        "box AP": step["box_ap"],
        "mask AP": step["mask_ap"],
        "": step["detail"],
    }


def _print_stopped(result: Json) -> None:
    if result["stopped"]:
        output.print_lines([f"Stopped {', '.join(result['stopped'])}. Running or submitting it again goes on."])
    else:
        print("It was not running.")
    if result["schedule"]:
        print(f"It is still scheduled, at {result['schedule']}. `noisekit schedule --remove` ends that.")


def _print_listing(listing: Json) -> None:
    rows = []
    for sweep in listing["sweeps"]:
        date, _, _ = sweep["planned"].partition("T")
        runs = f"{sweep['runs_done']} of {sweep['runs']}"
        size = in_bytes(sweep["bytes"])
        rows.append((sweep["name"], sweep["file"], date, sweep["state"], runs, size, sweep["earlier_plans"]))
    if rows:
        output.print_table(("sweep", "file", "planned", "state", "runs done", "size", "earlier plans"), rows)
    shared = " Sweeps share images and runs, so their sizes may add up to more." if len(rows) > 1 else ""
    output.print_lines([f"{listing['store']} holds {in_bytes(listing['bytes'])}.{shared}"])


def _print_pruned(pruned: Json) -> None:
    unused = sorted(pruned["unused"], key=lambda row: (not row["about"], -row["bytes"]))
    if not unused:
        lines = [f"Nothing in {pruned['store']} is unused."]
    else:
        rows = [(row["path"], row["kind"], in_bytes(row["bytes"]), row["about"]) for row in unused[:MOST_PATHS_SHOWN]]
        output.print_table(("unused", "kind", "size", ""), rows)
        others = Counter(row["kind"] for row in unused[MOST_PATHS_SHOWN:])
        lines = [f"More {kind}, which --json lists: {count:,}" for kind, count in others.items()]
        freed = f"{in_bytes(pruned['bytes'])} in {pruned['store']}"
        lines.append(f"Freed {freed}." if pruned["deleted"] else f"Nothing was deleted. Add --yes to free {freed}.")
    if pruned["superseded_plans"]:
        count = len(pruned["superseded_plans"])
        lines.append(
            f"Earlier plans, from before a sweep file or its --set changed, are kept: {count}. "
            f"--superseded takes them and their results too, which is {in_bytes(pruned['superseded_bytes'])} more."
        )
    output.print_lines(lines)
