"""Commands that repair boxes."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from noisekit import api
from noisekit.cli import output
from noisekit.cli.options import CheckpointOption, ExifOption, ForceOption, ImagesOption, JsonOption

app = typer.Typer(help="Repair noisy boxes, with a network that learns from a few good ones.", no_args_is_help=True)

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="The refiner's file.")]


@app.command()
def train(
    clean: Annotated[str, typer.Argument(metavar="CLEAN.json", help="Trusted labels; a few hundred boxes do well.")],
    model: ModelArgument,
    images: ImagesOption = None,
    recipe: Annotated[Literal["tiny", "paper"], typer.Option(help="`paper` wants a GPU.")] = "tiny",
    passes: Annotated[int | None, typer.Option(help="Looks at each box. [default: 2; 1 for `paper`]")] = None,
    iterations: Annotated[int | None, typer.Option(help="[default: by the number of boxes]")] = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    exif: ExifOption = "auto",
    checkpoint_seconds: CheckpointOption = 120,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Train a refiner. If it is stopped, the same command goes on from there."""
    from noisekit.sweep.stopping import Stop

    (stop := Stop()).listen()
    from noisekit.cli.progress import one_bar
    from noisekit.sweep.attempt import Context

    with one_bar() as progress:
        done = api.refine_train(
            clean,
            model,
            images=images,
            exif=exif,
            force=force,
            control=Context(checkpoint_seconds=checkpoint_seconds, progress=progress, stop=stop),
            recipe=recipe,
            passes=passes,
            iterations=iterations,
            batch_size=batch_size,
            learning_rate=learning_rate,
            seed=seed,
        )
    if as_json:
        output.print_json(done)
    else:
        output.print_lines(["Wrote {model}: {steps:,} steps on {boxes:,} boxes in {images:,} images.".format(**done)])


@app.command()
def apply(
    model: ModelArgument,
    source: Annotated[str, typer.Argument(metavar="IN.json")],
    target: Annotated[Path, typer.Argument(metavar="OUT.json")],
    images: ImagesOption = None,
    weigh: Annotated[
        bool, typer.Option("--weigh/--no-weigh", help="Leave good boxes alone; or move all, as the paper does.")
    ] = True,
    exif: ExifOption = "auto",
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For the gallery. [default: OUT-report]")] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a COCO file with corrected boxes, and a gallery of those that moved most."""
    from noisekit.cli.progress import one_bar
    from noisekit.sweep.attempt import Context

    with one_bar() as progress:
        control = Context(progress=progress)
        done = api.refine_apply(
            model, source, target, images=images, weigh=weigh, exif=exif, out=out, force=force, control=control
        )
    if as_json:
        output.print_json(done)
        return
    if rows := [(each["id"], each["image"], each["class_name"], each["iou"]) for each in done["most_moved"][:10]]:
        output.print_table(("id", "image", "class", "IoU with the old box"), rows)
        print()
    moved = "Moved {moved:,} of {objects:,} boxes. They seemed about as noisy as relative noise at {estimate:.2f}."
    output.print_lines([moved.format(**done), f"Wrote {target}", f"Gallery: {done['report']}"])
