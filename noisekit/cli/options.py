"""Arguments that several commands share."""

import math
from pathlib import Path
from typing import Annotated, Literal

import typer

from noisekit.errors import InputError

SweepArgument = Annotated[str, typer.Argument(metavar="SWEEP", help="A sweep file, or the name of a built-in sweep.")]
StoreOption = Annotated[
    str | None,
    typer.Option(metavar="URI", help="A folder or s3://BUCKET/PREFIX. [default: $NOISEKIT_STORE, or ./noisekit-store]"),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key of the sweep, such as recipe.iterations=500."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON document, and nothing else, on stdout.")]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Replace files that noisekit did not write. An input is never replaced.")
]
CheckpointOption = Annotated[float, typer.Option(min=0, help="Time between checkpoints.")]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Check everything and show what would run; write nothing.")
]
NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", help="[default: $NOISEKIT_NAMESPACE, the context's, or noisekit]")
]
ContextOption = Annotated[str | None, typer.Option(help="A context of your kubeconfig. [default: the current one]")]
ImagesOption = Annotated[str | None, typer.Option(metavar="DIR", help="The folder of the images.")]
ExifOption = Annotated[Literal["auto", "apply", "ignore"], typer.Option(help="As `dataset.exif` in a sweep file.")]
OutOption = Annotated[Path | None, typer.Option(metavar="DIR", help="For the page. [default: under noisekit-reports/]")]
NoiseOption = Annotated[
    str, typer.Option(help="uniform, radial, relative, shrink, simplify, missing, class-flip, mix or replay.")
]
AuditOption = Annotated[Path | None, typer.Option(metavar="audit.json", help="The errors that `replay` draws from.")]
AnnotatorOption = Annotated[
    list[str] | None, typer.Option("--annotator", metavar="NOISE:LEVEL[:SHARE]", help="One of those of `mix`.")
]


def number(text: str, option: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise InputError(f"{option}: {text.strip()!r} is not a number.")


def annotators_of(texts: list[str] | None) -> list[dict[str, str]]:
    if wrong := [text for text in texts or () if text.count(":") not in (1, 2)]:
        raise InputError(f"--annotator {wrong[0]}: write it as NOISE:LEVEL or NOISE:LEVEL:SHARE, such as shrink:2.")
    return [dict(zip(("noise", "level", "share"), text.split(":"), strict=False)) for text in texts or ()]
