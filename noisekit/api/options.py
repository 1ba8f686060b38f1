"""How a verb's parameter looks on the command line, and the parameters that several verbs share.

A verb declares each option once, in its signature. `cli.commands` builds the command from that.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from noisekit.data import ExifRule, Format
from noisekit.errors import InputError

Location = str | Path
Json = dict[str, Any]


@dataclass(frozen=True)
class Option:
    help: str | None = None
    metavar: str | None = None
    flags: tuple[str, ...] = ()  # if they are not the parameter's name
    min: float | None = None
    max: float | None = None
    repeats: bool = False  # whether it may be given several times
    parse: Callable[[Any], Any] | None = None  # from the text, or from the list of texts if it repeats


class Argument(Option):
    """One that goes by its place."""


def _number(text: str, flag: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{flag}: {text.strip()!r} is not a number.")
    return value


def parse_levels(text: str) -> list[float]:
    return [_number(level, "--levels") for level in text.strip("[] ").split(",") if level.strip()]


def parse_anchors(texts: list[str]) -> dict[float, str]:
    anchors = {}
    for text in texts:
        level, _, path = text.partition("=")
        if not path or _number(level, "--anchor") in anchors:
            raise InputError(f"--anchor {text}: write it as LEVEL=RESULTS.json, once for each level.")
        anchors[float(level)] = path
    return anchors


def _parse_annotators(texts: list[str]) -> list[dict[str, str]]:
    for text in texts:
        if text.count(":") not in (1, 2):
            raise InputError(f"--annotator {text}: write it as NOISE:LEVEL or NOISE:LEVEL:SHARE, such as shrink:2.")
    return [dict(zip(("noise", "level", "share"), text.split(":"), strict=False)) for text in texts]


Sweep = Annotated[Location, Argument("A sweep file, or a sweep's name.", "SWEEP")]
Store = Annotated[
    Location | None, Option("A folder or s3://BUCKET/PREFIX. [default: $NOISEKIT_STORE, or ./noisekit-store]", "URI")
]
Overrides = Annotated[
    Iterable[str],
    Option("Change a key of the sweep, such as recipe.iterations=500.", "KEY=VALUE", ("--set",), repeats=True),
]
CheckpointSeconds = Annotated[float | None, Option("Time between checkpoints. [default: by their cost]", min=0)]
Jobs = Annotated[int | None, Option("Runs at once. [default: one for each GPU, or core]", min=1)]
DryRun = Annotated[bool, Option("Check everything and show what would run; write nothing.")]
Force = Annotated[bool, Option("Replace files that noisekit did not write. An input is never replaced.")]
Namespace = Annotated[
    str | None, Option("[default: $NOISEKIT_NAMESPACE, the context's, or noisekit]", flags=("--namespace", "-n"))
]
KubeContext = Annotated[str | None, Option("A context of your kubeconfig. [default: the current one]")]
Images = Annotated[Location | None, Option("The folder of the images.", "DIR")]
LabelFormat = Annotated[Format | None, Option("[default: as the files show]")]
Exif = Annotated[ExifRule, Option("As `dataset.exif` in a sweep file.")]
Out = Annotated[Location | None, Option("For the page. [default: under noisekit-reports/]", "DIR")]
NoiseName = Annotated[str, Option("uniform, radial, relative, shrink, simplify, missing, class-flip, mix or replay.")]
ReplayedAudit = Annotated[Location | None, Option("The errors that `replay` draws from.", "audit.json")]
Annotators = Annotated[
    Iterable[Mapping[str, Any]],
    Option("One of those of `mix`.", "NOISE:LEVEL[:SHARE]", ("--annotator",), repeats=True, parse=_parse_annotators),
]
