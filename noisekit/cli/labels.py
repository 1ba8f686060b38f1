"""Commands on annotation files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from noisekit import api
from noisekit.cli import output
from noisekit.cli.options import JsonOption

app = typer.Typer()


@app.command()
def noise(
    source: Annotated[Path, typer.Argument(metavar="IN.json")],
    target: Annotated[Path, typer.Argument(metavar="OUT.json")],
    noise: Annotated[str, typer.Option(help="uniform or radial.")],
    level: Annotated[float, typer.Option(help="In pixels of the original image.")],
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: JsonOption = False,
) -> None:
    """Write a noised copy of a COCO annotation file."""
    done = api.noise(source, target, noise=noise, level=level, seed=seed)
    if as_json:
        output.print_json(done)
    else:
        output.say(f"Noised {done['noised']:,} of {done['objects']:,} objects into {target}")


@app.command("eval")
def evaluate(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH.json")],
    results: Annotated[Path, typer.Argument(metavar="RESULTS.json")],
    as_json: JsonOption = False,
) -> None:
    """Score a COCO results file against clean labels."""
    scores: Any = api.eval(truth, results)
    if as_json:
        output.print_json(scores)
        return
    kinds = [kind for kind in scores if scores[kind]]
    metrics = [metric for metric in scores["box"] if not metric.startswith("per_")]
    output.print_table(("metric", *kinds), [(name, *(scores[kind][name] for kind in kinds)) for name in metrics])
    print()
    classes = [name for name, value in scores["box"]["per_class"].items() if value is not None]
    rows = [(name, *(scores[kind]["per_class"][name] for kind in kinds)) for name in classes]
    output.print_table(("class", *(f"{kind} AP" for kind in kinds)), rows)
