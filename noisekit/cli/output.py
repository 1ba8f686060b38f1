"""What the commands print. Users' names stay text: they are never read as markup or as terminal codes."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter
from statistics import fmean
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from noisekit.sweep.summary import Preview, Summary

LOG_SECONDS = 30  # between lines of progress, where there is no terminal
PHASES = {"refine": "boxes refined", "train": "training steps", "predict": "test images"}
NEEDS = {
    "train": "to train",
    "resume": "to resume from step {step:,}",
    "predict": "trained; to predict and score",
    "score": "trained; to score",
    "nothing": "done",
}


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def say(text: str) -> None:
    """Progress and notices go to stderr, so that stdout holds only the result."""
    print(printable(text), file=sys.stderr, flush=True)


class Log:
    """Says now and then how far something has come."""

    def __init__(self, what: str) -> None:
        self.what, self.said = what, time.monotonic() - LOG_SECONDS + 3  # quick work says nothing

    def __call__(self, done: float, total: float, more: str = "") -> None:
        if time.monotonic() - self.said > LOG_SECONDS:
            self.said = time.monotonic()
            say(f"{done:,.0f} of {total:,.0f} {self.what}{more}")


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Floats are scores, and None is an undefined one. Columns of text align left."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        is_text = any(isinstance(row[index], str) for row in rows)
        table.add_column(printable(title), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(
            *(
                "-" if cell is None else f"{cell:.3f}" if isinstance(cell, float) else printable(str(cell))
                for cell in row
            )
        )
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


def describe(preview: Preview) -> str:
    to_train = sum(run["needs"] in ("train", "resume") for run in preview["runs"])
    text = (
        f"{preview['name']}: {len(preview['runs'])} runs, {to_train} to train; {preview['steps']:,} steps each, "
        f"on {preview['images']['train']:,} training images, in {preview['precision']}."
    )
    if own := preview["refiner"]:
        state = NEEDS[own["needs"]].format(**own)
        text += " Refiner: {steps:,} steps on {boxes:,} trusted boxes in {images:,} images; {0}.".format(state, **own)
    if levels := preview["forecast_levels"]:
        text += f" To forecast: {', '.join(f'{level:g}' for level in levels)}."
    return text


def _level(row: dict[str, Any]) -> str:
    return f"{row['level']:g}" + ("" if row["arm"] == "noisy" else f" {row['arm']}")


def print_preview(preview: Preview) -> None:
    print(printable(describe(preview)))
    rows = [(_level(run), run["seed"], run["digest"], NEEDS[run["needs"]].format(**run)) for run in preview["runs"]]
    print_table(("level", "seed", "run", "state"), rows)
    print_lines(preview["findings"])


def describe_dataset(built: dict[str, Any]) -> str:
    sizes = ", ".join(f"{count:,} {split}" for split, count in built["images"].items())
    return f"{built['name']} is in {built['store']}: {sizes} images, with {sum(built['objects'].values()):,} objects."


def print_dataset(built: dict[str, Any]) -> None:
    print_lines([*built["findings"], describe_dataset(built)])


def print_summary(summary: Summary) -> None:
    kinds = [kind for kind in ("box", "mask") if any(run[kind] for run in summary["runs"])]
    columns = [(kind, metric) for kind in kinds for metric in ("AP", "AP50", "AP75")]
    points = [*summary["runs"], *(row | {"arm": "forecast"} for row in summary["forecast"] if not row["trained"])]
    rows = []
    for _, group in groupby(sorted(points, key=itemgetter("level", "arm")), itemgetter("level", "arm")):
        own = list(group)
        means = (fmean(each[kind][metric] for each in own) for kind, metric in columns)
        rows.append((_level(own[0]), len(own) if "seed" in own[0] else None, *means))
    if rows:
        print_table(("level", "seeds", *map(" ".join, columns)), rows)
    print_lines(["", summary["finding"], *summary["conclusions"], *summary["caveats"], f"Report: {summary['report']}"])


def print_result(summary: Summary, as_json: bool) -> None:
    (print_json if as_json else print_summary)(summary)
    for run in summary["missing"]:
        say(f"Missing: level {_level(run)}, seed {run['seed']}: {run['reason']}")
