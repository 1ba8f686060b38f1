"""Commands that answer without training: forecast and audit."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from noisekit import api
from noisekit.analysis import KEEP
from noisekit.analysis.audit import MIN_IOU
from noisekit.cli import output
from noisekit.cli.options import (
    AnnotatorOption,
    AuditOption,
    ContextOption,
    ExifOption,
    ForceOption,
    ImagesOption,
    JsonOption,
    NamespaceOption,
    NoiseOption,
    OutOption,
    StoreOption,
    annotators_of,
    number,
)
from noisekit.errors import InputError

VERDICT_STATUS = {"pass": 0, "fail": 5, "inconclusive": 6}

app = typer.Typer()


@app.command()
def forecast(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH.json", help="Clean test labels.")],
    results: Annotated[Path, typer.Argument(metavar="RESULTS.json", help="A clean model's COCO results on them.")],
    levels: Annotated[str, typer.Option(metavar="L,L,...", help="In the noise's unit, such as 0,1,2,4,6,10 pixels.")],
    noise: NoiseOption = "uniform",
    anchors: Annotated[
        list[str] | None,
        typer.Option("--anchor", metavar="LEVEL=RESULTS.json", help="Results of a model trained at that level."),
    ] = None,
    keep: Annotated[float, typer.Option(help="The share of the clean AP that the tolerance keeps.")] = KEEP,
    audit: AuditOption = None,
    annotators: AnnotatorOption = None,
    out: OutOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Forecast AP against noise from one model's results, without training."""
    trained = {}
    for text in anchors or ():
        level, _, path = text.partition("=")
        if not path or number(level, "--anchor") in trained:
            raise InputError(f"--anchor {text}: write it as LEVEL=RESULTS.json, once for each level.")
        trained[float(level)] = path
    found = api.forecast(
        truth,
        results,
        noise=noise,
        levels=[number(level, "--levels") for level in levels.strip("[] ").split(",") if level.strip()],
        anchors=trained,
        keep=keep,
        audit=audit,
        annotators=annotators_of(annotators),
        out=out,
        force=force,
        progress=output.Log("levels"),
    )
    if as_json:
        output.print_json(found)
        return
    kinds = [kind for kind in ("box", "mask") if found["forecast"][0][kind]]
    columns = [(kind, metric) for kind in kinds for metric in ("AP", "APs", "APm", "APl")]
    rows = [
        (f"{row['level']:g}", "trained" if row["trained"] else "forecast", *(row[kind][name] for kind, name in columns))
        for row in found["forecast"]
    ]
    output.print_table(("level", "", *map(" ".join, columns)), rows)
    output.print_lines(["", *found["conclusions"], *found["caveats"], f"Report: {found['report']}"])


@app.command()
def audit(
    reference: Annotated[str, typer.Argument(metavar="A.json", help="The reference: an expert's pass, or a peer's.")],
    other: Annotated[str, typer.Argument(metavar="B.json", help="The pass to audit.")],
    images: ImagesOption = None,
    spec: Annotated[
        Path | None, typer.Option(metavar="acceptance.json", help="Answer pass, fail or inconclusive.")
    ] = None,
    sweep: Annotated[str | None, typer.Option(help="A finished sweep, for what the errors cost.")] = None,
    results: Annotated[Path | None, typer.Option(metavar="FILE", help="Or a clean model's COCO results.")] = None,
    truth: Annotated[Path | None, typer.Option(metavar="FILE", help="Their test labels. [default: A.json]")] = None,
    min_iou: Annotated[float, typer.Option(help="For two boxes to be one object.")] = MIN_IOU,
    exif: ExifOption = "auto",
    out: OutOption = None,
    force: ForceOption = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how two annotation passes over the same images differ."""
    gc.disable()
    found = api.audit(
        reference,
        other,
        images=images,
        spec=spec,
        sweep=sweep,
        results=results,
        truth=truth,
        min_iou=min_iou,
        exif=exif,
        out=out,
        force=force,
        store=store,
        namespace=namespace,
        context=context,
    )
    if as_json:
        output.print_json(found)
    else:
        columns = [(kind, name) for kind in ("box", "mask") if found[kind] for name in ("mean_iou", "bias", "spread")]
        rows = [
            (size, own["pairs"], own["missing"], *(own[kind] and own[kind][name] for kind, name in columns))
            for size, own in {"all": found, **found["by_size"]}.items()
        ]
        titles = (f"{kind} {'IoU' if name == 'mean_iou' else name}" for kind, name in columns)
        output.print_table(("size", "pairs", "missing", *titles), rows)
        notes = [*(found["verdict"] or {}).get("reasons", ()), *(found["cost"] or {}).get("unknown", ())]
        output.print_lines(["", *found["findings"], *notes, f"Report: {found['report']}"])
    if found["verdict"]:
        raise typer.Exit(VERDICT_STATUS[found["verdict"]["outcome"]])
