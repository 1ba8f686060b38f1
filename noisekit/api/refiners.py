"""Verbs that repair labels."""

from pathlib import Path
from typing import Annotated

from noisekit.api.edges import as_json, read_labels
from noisekit.api.options import Argument, Exif, Force, Images, Json, Location, Option
from noisekit.api.pages import check_page, write_page
from noisekit.errors import InputError
from noisekit.progress import SILENT, Progress
from noisekit.refine import RecipeName
from noisekit.stopping import Stop

Model = Annotated[Location, Argument("The refiner's file.", "MODEL")]


def refine_train(
    clean: Annotated[Location, Argument("Trusted labels; a few hundred boxes do well.", "CLEAN.json")],
    model: Model,
    *,
    images: Images = None,
    recipe: Annotated[RecipeName, Option("`paper` wants a GPU.")] = "tiny",
    passes: Annotated[int | None, Option("Looks at each box. [default: 2; 1 for `paper`]")] = None,
    iterations: Annotated[int | None, Option("[default: by the number of boxes]")] = None,
    batch_size: Annotated[int | None, Option()] = None,
    learning_rate: Annotated[float | None, Option()] = None,
    seed: Annotated[int, Option()] = 0,
    exif: Exif = "auto",
    checkpoint_seconds: Annotated[float, Option("Time between checkpoints.", min=0)] = 120,
    force: Force = False,
    progress: Progress = SILENT,
    stop: Stop | None = None,
) -> Json:
    """Train a refiner. If it is stopped, the same command goes on from there."""
    from noisekit import typed_yaml
    from noisekit.outputs import Outputs
    from noisekit.refine import files
    from noisekit.refine.registry import RefinerOptions
    from noisekit.storage.sources import image_paths, usual_images
    from noisekit.trainers.contract import Control

    settings = {
        "recipe": recipe,
        "passes": passes,
        "iterations": iterations,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "seed": seed,
    }
    options = typed_yaml.validate(RefinerOptions, settings, "refine")
    file = read_labels(clean, images)
    folder = files.ImageFolder(images or usual_images(str(clean)), exif)
    outputs = Outputs(*file.read_from, *image_paths(folder.location, file.labels), force=force)
    control = Control(checkpoint_seconds=checkpoint_seconds, progress=progress, stop=stop or Stop())
    return as_json(files.train(file, folder, options, Path(model), outputs, control))


def refine_apply(
    model: Model,
    source: Annotated[Location, Argument(metavar="IN.json")],
    target: Annotated[Location, Argument(metavar="OUT.json")],
    *,
    images: Images = None,
    weigh: Annotated[bool, Option("Leave good boxes alone; or move all, as the paper does.")] = True,
    exif: Exif = "auto",
    out: Annotated[Location | None, Option("For the gallery. [default: OUT-report]", "DIR")] = None,
    force: Force = False,
    progress: Progress = SILENT,
) -> Json:
    """Write a COCO file with corrected boxes, and a gallery of those that moved most."""
    from noisekit.outputs import Outputs
    from noisekit.refine import files
    from noisekit.report.refined import refined_files
    from noisekit.storage.sources import image_paths, usual_images

    target = Path(target)
    page = Path(out) if out else target.parent / f"{target.stem}-report"
    file = read_labels(source, images)
    folder = files.ImageFolder(images or usual_images(str(source)), exif)
    outputs = Outputs(model, *file.read_from, *image_paths(folder.location, file.labels), force=force)
    outputs.check_file(target)
    check_page(outputs, "refined", page)
    if page.resolve().is_relative_to(target.resolve()):
        raise InputError(f"{target} cannot be both the repaired file and the gallery's folder. Choose another name.")

    repair = files.apply(Path(model), file, folder, weigh=weigh, progress=progress)
    with outputs.json_file(target) as write:
        repair.write(write)
    return as_json(repair.summary, report=write_page(outputs, "refined", page, refined_files(repair)))
