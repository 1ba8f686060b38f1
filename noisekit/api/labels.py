"""Verbs on annotation and results files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from noisekit.analysis import KEEP
from noisekit.analysis.audit import MIN_IOU
from noisekit.api.shared import check_page, noise_options, own_folder, read, read_truth, write_page
from noisekit.errors import InputError

if TYPE_CHECKING:
    from noisekit.data.formats import Format
    from noisekit.data.pictures import ExifRule
    from noisekit.evaluate import Scores
    from noisekit.sweep.attempt import Context
    from noisekit.sweep.check import Checked


def check(
    annotations: str | Path, *, images: str | Path | None = None, format: Format | None = None, exif: ExifRule = "auto"
) -> Checked:
    """What annotations hold, what was repaired, and what is wrong. With `images`, each of those is checked too."""
    from noisekit.sources import read_labels
    from noisekit.sweep.check import check

    return check(read_labels(annotations, images, format), images, exif)


def convert(
    source: str | Path,
    target: str | Path,
    *,
    images: str | Path | None = None,
    format: Format | None = None,
    force: bool = False,
) -> dict[str, Any]:
    """Write annotations of any format that noisekit reads as a clean COCO file."""
    from noisekit.data.clean import clean_coco
    from noisekit.outputs import Outputs

    outputs = Outputs(source, images, force=force)
    outputs.check_file(Path(target))
    file = read(source, images, format)
    outputs.protect(file.read_from)
    with outputs.json_file(Path(target)) as write:
        write(clean_coco(file))
    return {"images": len(file.labels.images), "objects": len(file.labels), "repairs": file.repairs}


def noise(
    source: str | Path,
    target: str | Path,
    *,
    noise: str,
    level: float,
    seed: int = 0,
    audit: str | Path | None = None,
    annotators: Iterable[Mapping[str, Any]] = (),
    force: bool = False,
) -> dict[str, Any]:
    """Write a noised copy of a COCO file, with its order, ids and extra keys.

    `replay` takes an `audit`, and `mix` may take `annotators`, each with a noise, a level and a share.
    """
    from noisekit.data.coco import Edit, rewrite_coco
    from noisekit.noise import Draws, make_noise, noised_chunks
    from noisekit.outputs import Outputs

    outputs = Outputs(source, audit, force=force)
    outputs.check_file(Path(target))
    chosen = make_noise(noise, level, noise_options(noise, audit, annotators))
    file = read(source)
    outputs.protect(file.read_from)
    if chosen.changes == ("segmentation",) and not file.labels.is_segmented:
        raise InputError(f"{noise} noise changes only masks, and {source} has none.")
    done = {"objects": len(file.records), "noised": 0, "left_out": 0}

    def counted(edit: Edit) -> Edit:
        done["noised"] += len(edit.before)
        done["left_out"] += len(edit.before) - len(edit.after)
        return edit

    # Exports often list a parent class that has no objects, and no annotator would choose that.
    labels = file.labels.with_used_classes() if "category_id" in chosen.changes else file.labels
    with outputs.json_file(Path(target)) as write:
        rewrite_coco(file, map(counted, noised_chunks(chosen, labels, Draws(seed))), write)
    return done


def eval(truth: str | Path, results: str | Path) -> Scores:
    """COCO's scores for a results file."""
    from noisekit.data.detections import read_results
    from noisekit.evaluate import score

    file = read_truth(truth)
    return score(file.labels, read_results(Path(results), file))


def forecast(
    truth: str | Path,
    results: str | Path,
    *,
    noise: str,
    levels: Iterable[float],
    anchors: Mapping[float, str | Path] | None = None,
    keep: float = KEEP,
    audit: str | Path | None = None,
    annotators: Iterable[Mapping[str, Any]] = (),
    out: str | Path | None = None,
    force: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> dict[str, Any]:
    """AP against noise, from a clean model's results. `anchors` are results of models trained at other levels."""
    from noisekit.outputs import Outputs
    from noisekit.standalone.forecast import forecast

    options, paths = (
        noise_options(noise, audit, annotators),
        {float(at): Path(path) for at, path in (anchors or {}).items()},
    )
    wanted = [float(level) + 0 for level in levels]
    file = read_truth(truth)
    outputs = Outputs(*file.read_from, results, audit, *paths.values(), force=force)
    check_page(outputs, "forecast", out)
    summary, files = forecast(file, Path(results), noise, options, wanted, paths, keep, progress)
    folder = out or own_folder(f"forecast-{noise}", files["forecast.csv"])
    return summary | {"report": write_page(outputs, "forecast", folder, files)}


def audit(
    reference: str | Path,
    other: str | Path,
    *,
    images: str | Path | None = None,
    spec: str | Path | None = None,
    sweep: str | Path | None = None,
    results: str | Path | None = None,
    truth: str | Path | None = None,
    min_iou: float = MIN_IOU,
    exif: ExifRule = "auto",
    out: str | Path | None = None,
    force: bool = False,
    store: str | Path | None = None,
    namespace: str | None = None,
    context: str | None = None,
) -> dict[str, Any]:
    """How `other` differs from `reference`, on the images that both list.

    With a finished `sweep`, or a model's `results` on `truth` (by default the reference), also what that costs.
    """
    from noisekit.data.detections import read_results
    from noisekit.outputs import Outputs
    from noisekit.sources import image_files
    from noisekit.standalone import audit

    if (sweep and results) or (truth and not results):
        raise InputError("For the cost, give either a sweep, or results and if need be their truth.")
    sheet, model, found = audit.read_sheet(Path(spec)) if spec else None, None, None
    first, second = read(reference, images), read(other, images)
    outputs = Outputs(*first.read_from, *second.read_from, spec, results, sweep, force=force)
    if images:
        outputs.protect(image_files(images, first.labels))
    if results:
        test = read_truth(truth or reference)
        outputs.protect(test.read_from)
        model = test.labels, read_results(Path(results), test)
    check_page(outputs, "audit", out)
    if sweep:
        from noisekit.pipelines import builtin, stores

        found = stores.find_plan(builtin.find_reference(sweep), store, namespace, context)
    summary, files = audit.audit(
        first, second, min_iou=min_iou, images=images, exif=exif, spec=sheet, model=model, sweep=found
    )
    folder = out or own_folder("audit", files["audit.json"])
    return summary | {"report": write_page(outputs, "audit", folder, files)}


def refine_train(
    clean: str | Path,
    model: str | Path,
    *,
    images: str | Path | None = None,
    exif: ExifRule = "auto",
    force: bool = False,
    control: Context | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Train a refiner on trusted boxes. `options` are those of a sweep's `refine`, such as `recipe` and `passes`."""
    from noisekit.outputs import Outputs
    from noisekit.refine.recipes import RefinerOptions
    from noisekit.sources import image_files, usual_images
    from noisekit.standalone import refine
    from noisekit.sweep import attempt, typed_yaml

    chosen, folder = typed_yaml.validate(RefinerOptions, options, "refine"), images or usual_images(str(clean))
    file = read(clean, images)
    outputs = Outputs(*file.read_from, *image_files(folder, file.labels), force=force)
    return refine.train(file, Path(model), outputs, folder, exif, chosen, control or attempt.Context())


def refine_apply(
    model: str | Path,
    source: str | Path,
    target: str | Path,
    *,
    images: str | Path | None = None,
    weigh: bool = True,
    exif: ExifRule = "auto",
    out: str | Path | None = None,
    force: bool = False,
    control: Context | None = None,
) -> dict[str, Any]:
    """Write a copy of `source` with corrected boxes. Without `weigh`, good boxes are moved too, as in the paper."""
    from noisekit.outputs import Outputs
    from noisekit.sources import image_files, usual_images
    from noisekit.standalone import refine
    from noisekit.sweep.attempt import Context

    page, folder = out or Path(target).with_name(f"{Path(target).stem}-report"), images or usual_images(str(source))
    file = read(source, images)
    outputs = Outputs(model, *file.read_from, *image_files(folder, file.labels), force=force)
    outputs.check_file(Path(target))
    check_page(outputs, "refined", page)
    if Path(page).resolve().is_relative_to(Path(target).resolve()):
        raise InputError(f"{target} cannot be both the repaired file and the gallery's folder. Choose another name.")
    refine.require_refiner(Path(model))
    summary, files = refine.apply(Path(model), file, Path(target), outputs, folder, exif, weigh, control or Context())
    return summary | {"report": write_page(outputs, "refined", page, files)}
