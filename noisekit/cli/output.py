"""What the commands print. Users' names stay text: they are never read as markup or as terminal codes."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from noisekit.api.options import Json

PIPED_WIDTH = 200


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def say(text: str) -> None:
    """Progress and notices go to stderr, so that stdout holds only the result."""
    print(printable(text), file=sys.stderr, flush=True)


def show(result: Json, as_json: bool, print_text: Callable[[Json], None]) -> None:
    if as_json:
        print(json.dumps(result, indent=2, allow_nan=False))
    else:
        print_text(result)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    return f"{value:.3f}" if isinstance(value, float) else printable(str(value))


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
        table.add_row(*map(_cell, row))
    width = None if sys.stdout.isatty() else PIPED_WIDTH
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def kinds_in(scores: Json) -> list[str]:
    """The kinds of score that a run, a forecast or an evaluation has."""
    return [name for name, value in scores.items() if isinstance(value, dict) and "AP" in value]
