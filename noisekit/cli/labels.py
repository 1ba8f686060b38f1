"""Commands on annotation files."""

import gc

import typer

from noisekit import api
from noisekit.api.options import Json
from noisekit.cli import output
from noisekit.cli.commands import AsJson, Options, command
from noisekit.errors import InputError

MAX_LINES = 20  # under each heading of a check

app = typer.Typer()


@command(app, api.noise)
def noise(options: Options, as_json: AsJson = False) -> None:
    def say_counts(counts: Json) -> None:
        lost = f", and left {counts['left_out']:,} of them out" if counts["left_out"] else ""
        output.say(f"Noised {counts['noised']:,} of {counts['objects']:,} objects into {options['target']}{lost}")

    gc.disable()  # millions of short lists and no cycles: collecting would only cost time
    output.show(api.noise(**options), as_json, say_counts)


@command(app, api.eval)
def eval(options: Options, as_json: AsJson = False) -> None:
    gc.disable()
    output.show(api.eval(**options), as_json, _print_scores)


def _print_scores(scores: Json) -> None:
    kinds = output.kinds_in(scores)
    tables = [scores[kind] for kind in kinds]
    metrics = [metric for metric in tables[0] if not metric.startswith("per_")]
    output.print_table(("metric", *kinds), [(metric, *(table[metric] for table in tables)) for metric in metrics])
    print()
    classes = [name for name, ap in tables[0]["per_class"].items() if ap is not None]
    rows = [(name, *(table["per_class"][name] for table in tables)) for name in classes]
    output.print_table(("class", *(f"{kind} AP" for kind in kinds)), rows)


@command(app, api.check)
def check(options: Options, as_json: AsJson = False) -> None:
    checked = api.check(**options)
    output.show(checked, as_json, _print_check)
    if checked["errors"]:
        raise typer.Exit(InputError.exit_status)


def _print_check(checked: Json) -> None:
    print(
        "{images:,} images ({images_without_objects:,} without objects) and {objects:,} objects: "
        "{polygons:,} with polygons, {rles:,} with RLE masks, {crowds:,} crowds.\n".format(**checked)
    )
    rows = [(name, sum(sizes.values()), *sizes.values()) for name, sizes in checked["classes"].items()]
    output.print_table(("class", "objects", "small", "medium", "large"), rows)
    _print_section("Repaired", [f"{what}: {count}" for what, count in checked["repairs"].items()])
    _print_section("Odd", checked["warnings"])
    _print_section("Wrong", checked["errors"])
    if not checked["images_checked"]:
        print("The image files were not checked. Add --images DIR for that.")


def _print_section(title: str, lines: list[str]) -> None:
    print(f"\n{title}:" if lines else f"\n{title}: nothing")
    output.print_lines(f"  {line}" for line in lines[:MAX_LINES])
    if len(lines) > MAX_LINES:
        print(f"  ... and {len(lines) - MAX_LINES} more; --json lists all")


@command(app, api.convert)
def convert(options: Options, as_json: AsJson = False) -> None:
    def say_counts(counts: Json) -> None:
        output.say(f"Wrote {counts['objects']:,} objects in {counts['images']:,} images to {options['target']}")

    output.show(api.convert(**options), as_json, say_counts)
