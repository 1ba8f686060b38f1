"""Training a refiner on one file, and repairing another with it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from noisekit import refine
from noisekit.data.annotations import Annotations, box_iou
from noisekit.data.coco import CocoFile, Edit, rewrite_coco
from noisekit.data.pictures import ExifRule, Split
from noisekit.errors import InputError
from noisekit.files import digest, read_input, sha256
from noisekit.outputs import Outputs
from noisekit.refine.recipes import RefinerOptions
from noisekit.refine.results import refinable, too_few
from noisekit.report import gallery
from noisekit.report.gallery import Shown
from noisekit.report.html import render, short_path
from noisekit.report.tables import to_csv
from noisekit.sources import with_pictures
from noisekit.sweep.attempt import Context, Uploader
from noisekit.train import Precision, backbones, require_training_extra

SHOWN = 24


def _boxed_images(file: CocoFile, images: str | Path, exif: ExifRule) -> Split:
    labels = file.labels
    wanted = np.isin(np.arange(len(labels.images)), labels.image[refinable(labels)])
    return with_pictures(labels.with_images(wanted), file.name, images, exif)


def _device() -> Precision:
    require_training_extra()
    from noisekit.train import device

    device.prepare(precision := device.native_precision(), None)
    return precision


def train(
    file: CocoFile,
    model: Path,
    outputs: Outputs,
    images: str | Path,
    exif: ExifRule,
    options: RefinerOptions,
    context: Context,
) -> dict[str, Any]:
    """Checkpoints lie beside `model` until it is written, named by all that decides it."""
    if reason := too_few(file.labels):
        raise InputError(f"{file.name}: {reason}")
    outputs.check_file(model, _is_refiner)
    split, precision = _boxed_images(file, images, exif), _device()
    from noisekit.refine.training import Training

    sizes = {"images": len(split.pictures), "boxes": int(refinable(split.labels).sum())}
    recipe, pixels = options.flatten(**sizes), [sha256(each.pixels().tobytes()) for each in split.pictures]
    inputs = [pixels, split.labels.without_masks().content_hash(), recipe.model_dump(), precision, refine.VERSION]
    saved = model.with_name(f"{model.name}.{digest(inputs)[:10]}.checkpoint")

    def save(step: int, data: bytes, previous_step: int) -> None:
        with outputs.file(saved, _is_checkpoint) as output:
            output.write(data)

    earlier = saved.read_bytes() if saved.exists() else None
    if earlier and not _is_checkpoint(saved):
        raise InputError(f"{saved} is damaged. Delete it to train anew.")
    training = Training(recipe, split, precision, backbones.download(recipe.backbone), earlier)
    first_step = training.history.step
    uploader = Uploader(save, context, first_step, recipe.steps)
    with context.stop.deferred():
        try:
            refiner = training.run(uploader)
        finally:
            uploader.wait()
        with outputs.file(model, _is_refiner) as output:
            output.write(refiner.encode())
        saved.unlink(missing_ok=True)
    return {"model": str(model), "recipe": recipe.name, **sizes, "steps": recipe.steps, "resumed_from": first_step}


def _holds(path: Path, tensor: str) -> bool:
    require_training_extra()
    import safetensors

    with suppress(safetensors.SafetensorError, OSError), safetensors.safe_open(path, "numpy") as file:
        return tensor in set(file.keys())
    return False


def _is_refiner(path: Path) -> bool:
    return _holds(path, "card")


def _is_checkpoint(path: Path) -> bool:
    return _holds(path, "history/json")


def require_refiner(model: Path) -> None:
    if not _is_refiner(model):
        raise InputError(f"{model} is not a whole refiner. Give first the file that `noisekit refine train` wrote.")


def apply(
    model: Path,
    file: CocoFile,
    target: Path,
    outputs: Outputs,
    images: str | Path,
    exif: ExifRule,
    weigh: bool,
    context: Context,
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Writes `target`. Returns what the command prints, and the files of its page."""
    data, split, precision = read_input(model), _boxed_images(file, images, exif), _device()
    from noisekit.refine.refiner import Refiner

    refiner, labels = Refiner.decode(data, str(model), precision), split.labels
    found = refiner.refine(split, weigh=weigh, progress=lambda done, total: context.progress("refine", done, total))
    before, after = (each.take(found.moved(labels)) for each in (labels, found.applied_to(labels)))
    with outputs.json_file(target) as write:
        rewrite_coco(file, [Edit(before, after, ("bbox",))], write)

    ious = box_iou(before.boxes, after.boxes)
    order = np.argsort(ious, kind="stable")
    moves = _moves(file, before.take(order), after.take(order))
    summary = {
        "objects": len(file.records),
        "moved": len(moves),
        "estimate": round(found.strength, 3),
        "mean_iou": float(ious.mean()) if moves else None,
        "most_moved": moves[:SHOWN],
    }
    shown = [
        Shown(after.take(row).without_masks(), before.take(row).without_masks(), f"IoU {ious[row[0]]:.2f}")
        for row in order[:SHOWN, None]
    ]
    files: dict[str, bytes] = {}
    cells = gallery.cells("moved", shown, dict(enumerate(split.pictures)), files)
    sides = [f"{when}_{part}" for when in ("old", "new") for part in ("x", "y", "width", "height")]
    rows = (
        (each["id"], each["image"], each["class_name"], each["iou"], *each["before"], *each["after"]) for each in moves
    )
    return summary, files | {
        "index.html": render("refined.html", summary=summary, name=short_path(file.name), cells=cells),
        "moved.csv": to_csv(("id", "image", "class_name", "iou", *sides), rows),
    }


def _moves(file: CocoFile, before: Annotations, after: Annotations) -> list[dict[str, Any]]:
    ious = box_iou(before.boxes, after.boxes).round(3).tolist()
    return [
        {
            "id": file.object_id(int(before.position[row])),
            "image": before.images[before.image[row]].file_name,
            "class_name": before.classes[before.label[row]],
            "iou": ious[row],
            "before": before.boxes[row].tolist(),
            "after": after.boxes[row].tolist(),
        }
        for row in range(len(before))
    ]
