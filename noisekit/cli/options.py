"""Arguments that several commands share."""

from typing import Annotated

import typer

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
CheckpointOption = Annotated[float, typer.Option(min=0, help="Time between checkpoints.")]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Check everything and show what would run; write nothing.")
]
NamespaceOption = Annotated[
    str | None, typer.Option("--namespace", "-n", help="[default: $NOISEKIT_NAMESPACE, the context's, or noisekit]")
]
ContextOption = Annotated[str | None, typer.Option(help="A context of your kubeconfig. [default: the current one]")]
