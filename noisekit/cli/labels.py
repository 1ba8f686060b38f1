"""Commands on annotation files."""

import gc
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from noisekit import api
from noisekit.api.sweeps import DOWNLOADS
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
    StoreOption,
    annotators_of,
)

app = typer.Typer()

FormatOption = Annotated[
    Literal["coco", "cityscapes", "voc", "yolo", "labelme"] | None, typer.Option(help="[default: as the files show]")
]


@app.command()
def noise(
    source: Annotated[Path, typer.Argument(metavar="IN.json")],
    target: Annotated[Path, typer.Argument(metavar="OUT.json")],
    noise: NoiseOption,
    level: Annotated[float, typer.Option(help="In pixels of the original image, or the noise's own unit.")],
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    audit: AuditOption = None,
    annotators: AnnotatorOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a noised copy of annotations, as COCO."""
    gc.disable()  # millions of short lists and no cycles: collecting would only cost time
    done = api.noise(
        source,
        target,
        noise=noise,
        level=level,
        seed=seed,
        audit=audit,
        annotators=annotators_of(annotators),
        force=force,
    )
    if as_json:
        output.print_json(done)
    else:
        lost = f", and left {done['left_out']:,} of them out" if done["left_out"] else ""
        output.say(f"Noised {done['noised']:,} of {done['objects']:,} objects into {target}{lost}")


@app.command("eval")
def evaluate(
    truth: Annotated[Path, typer.Argument(metavar="TRUTH.json")],
    results: Annotated[Path, typer.Argument(metavar="RESULTS.json")],
    as_json: JsonOption = False,
) -> None:
    """Score a COCO results file against clean labels."""
    gc.disable()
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


@app.command()
def check(
    annotations: Annotated[str, typer.Argument(metavar="ANNOTATIONS", help="A file, a folder or a zip file.")],
    images: ImagesOption = None,
    format: FormatOption = None,
    exif: ExifOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Show what annotations hold, what was repaired, and what is wrong."""
    found = api.check(annotations, images=images, format=format, exif=exif)
    if as_json:
        output.print_json(found)
    else:
        print(
            f"{found['images']:,} images ({found['images_without_objects']:,} without objects) and "
            f"{found['objects']:,} objects: {found['polygons']:,} with polygons, "
            f"{found['rles']:,} with RLE masks, {found['crowds']:,} crowds.\n"
        )
        rows = [(name, sum(sizes.values()), *sizes.values()) for name, sizes in found["classes"].items()]
        output.print_table(("class", "objects", "small", "medium", "large"), rows)
        repairs = [f"{what}: {count}" for what, count in found["repairs"].items()]
        for title, lines in (("Repaired", repairs), ("Odd", found["warnings"]), ("Wrong", found["errors"])):
            shown = [*lines[:20], *([f"... and {len(lines) - 20} more; --json lists all"] if lines[20:] else [])]
            print(
                f"\n{title}:" + ("" if lines else " nothing"),
                *(f"  {output.printable(line)}" for line in shown),
                sep="\n",
            )
        if not found["images_checked"]:
            print("The image files were not checked. Add --images DIR for that.")
    if found["errors"]:
        raise typer.Exit(2)


@app.command()
def convert(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A file, a folder or a zip file.")],
    target: Annotated[Path, typer.Argument(metavar="OUT.json")],
    images: ImagesOption = None,
    format: FormatOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Turn Cityscapes, VOC, YOLO, LabelMe or untidy COCO annotations into clean COCO."""
    done = api.convert(source, target, images=images, format=format, force=force)
    if as_json:
        output.print_json(done)
    else:
        output.say(f"Wrote {done['objects']:,} objects in {done['images']:,} images to {target}")


@app.command()
def data(
    name: Annotated[str, typer.Argument(metavar="NAME", help="coco-subset, cityscapes or voc2012.")],
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="[SOURCE]...", help="The official folders or zip files, here or on S3."),
    ] = None,
    download: Annotated[bool, typer.Option("--download", help="Fetch what the sources lack of COCO.")] = False,
    downloads: Annotated[Path, typer.Option(metavar="DIR", help="Where those files are kept.")] = Path(DOWNLOADS),
    mirror: Annotated[str | None, typer.Option(metavar="URL", help="In place of images.cocodataset.org.")] = None,
    pod: Annotated[bool, typer.Option("--pod", help="Build it in a pod, into the cluster's store.")] = False,
    store: StoreOption = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build one of the papers' datasets into the store, or with --namespace the cluster's."""
    built = api.data(
        name,
        sources or (),
        download=download,
        downloads=downloads,
        mirror=mirror,
        pod=pod,
        store=store,
        namespace=namespace,
        context=context,
        progress=output.Log("files downloaded"),
    )
    if as_json:
        output.print_json(built)
    elif pod:
        print(f"Submitted {built['workflow']}: {built['url']}\nFollow it with: noisekit status {name}")
    else:
        output.print_dataset(built)
