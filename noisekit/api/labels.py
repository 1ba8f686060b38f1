"""Verbs on annotation and results files."""

from pathlib import Path
from typing import Annotated

from noisekit.api.edges import as_json, read_labels, read_noise, read_truth
from noisekit.api.options import (
    Annotators,
    Argument,
    Exif,
    Force,
    Images,
    Json,
    LabelFormat,
    Location,
    NoiseName,
    Option,
    ReplayedAudit,
)


def check(
    annotations: Annotated[Location, Argument("A file, a folder or a zip file.", "ANNOTATIONS")],
    *,
    images: Images = None,
    format: LabelFormat = None,
    exif: Exif = "auto",
) -> Json:
    """Show what annotations hold, what was repaired, and what is wrong.

    With `images`, each of those is checked too.
    """
    from noisekit.datasets.check import check
    from noisekit.storage import sources

    return as_json(check(sources.read_labels(annotations, images, format), images, exif))


def convert(
    source: Annotated[Location, Argument("A file, a folder or a zip file.", "SOURCE")],
    target: Annotated[Location, Argument(metavar="OUT.json")],
    *,
    images: Images = None,
    format: LabelFormat = None,
    force: Force = False,
) -> Json:
    """Turn Cityscapes, VOC, YOLO, LabelMe or untidy COCO annotations into clean COCO."""
    from noisekit.data.clean import clean_coco
    from noisekit.outputs import Outputs

    outputs = Outputs(source, images, force=force)
    outputs.check_file(Path(target))
    file = read_labels(source, images, format)
    outputs.protect(file.read_from)
    with outputs.json_file(Path(target)) as write:
        write(clean_coco(file))
    return {"images": len(file.labels.images), "objects": len(file.labels), "repairs": file.repairs}


def noise(
    source: Annotated[Location, Argument(metavar="IN.json")],
    target: Annotated[Location, Argument(metavar="OUT.json")],
    *,
    noise: NoiseName,
    level: Annotated[float, Option("In pixels of the original image, or the noise's own unit.")],
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
    audit: ReplayedAudit = None,
    annotators: Annotators = (),
    force: Force = False,
) -> Json:
    """Write a noised copy of annotations, as COCO.

    Objects keep their order, ids and extra keys. `replay` takes an `audit`, and `mix` may take `annotators`, each
    with a noise, a level and a share.
    """
    from noisekit.noise.files import write_noised
    from noisekit.outputs import Outputs

    outputs = Outputs(source, audit, force=force)
    outputs.check_file(Path(target))
    chosen = read_noise(noise, level, audit, annotators)
    file = read_labels(source)
    outputs.protect(file.read_from)
    with outputs.json_file(Path(target)) as write:
        counts = write_noised(file, chosen, seed, write)
    return as_json(counts)


def eval(
    truth: Annotated[Location, Argument(metavar="TRUTH.json")],
    results: Annotated[Location, Argument(metavar="RESULTS.json")],
) -> Json:
    """Score a COCO results file against clean labels."""
    from noisekit.data.detections import read_results
    from noisekit.evaluate import score

    file = read_truth(truth, results)
    return as_json(score(file.labels, read_results(Path(results), file)))
