"""Training a refiner on one annotation file, and repairing another with it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from noisekit import identity
from noisekit.data import ExifRule
from noisekit.data.annotations import Annotations, box_iou
from noisekit.data.coco import CocoFile, Edit, rewrite_coco
from noisekit.data.image_files import Split
from noisekit.data.polygons import Floats
from noisekit.errors import InputError
from noisekit.files import read_input, sha256
from noisekit.outputs import Outputs, Write
from noisekit.progress import Progress
from noisekit.refine import registry
from noisekit.refine.eligible import refinable, too_few
from noisekit.refine.registry import RefinerOptions
from noisekit.storage.sources import open_split
from noisekit.trainers import Precision, backbones
from noisekit.trainers.contract import Control
from noisekit.trainers.extra import require_training_extra

MOST_MOVED = 24  # boxes in a summary, and in the gallery


@dataclass(frozen=True)
class ImageFolder:
    location: str | Path
    exif: ExifRule

    def split_of(self, file: CocoFile) -> Split:
        """Only the images that have something to refine."""
        labels = file.labels
        wanted = np.isin(np.arange(len(labels.images)), labels.image[refinable(labels)])
        return open_split(labels.with_images(wanted), file.name, self.location, self.exif)


def _prepare_device() -> Precision:
    require_training_extra()
    from noisekit.trainers import device

    precision = device.native_precision()
    device.prepare(precision, None)
    return precision


@dataclass(frozen=True)
class _CheckpointFile:
    path: Path
    outputs: Outputs

    def latest(self) -> bytes | None:
        if not self.path.exists():
            return None
        if not registry.is_checkpoint(self.path):
            raise InputError(f"{self.path} is damaged. Delete it to train anew.")
        return self.path.read_bytes()

    def save(self, step: int, data: bytes, previous_step: int) -> None:
        with self.outputs.file(self.path, registry.is_checkpoint) as file:
            file.write(data)


class TrainingSummary(msgspec.Struct):
    model: str
    recipe: str
    images: int
    boxes: int
    steps: int
    resumed_from: int


def train(
    file: CocoFile, images: ImageFolder, options: RefinerOptions, model: Path, outputs: Outputs, control: Control
) -> TrainingSummary:
    """A checkpoint lies beside `model` until that is written, named by all that decides it."""
    if reason := too_few(file.labels):
        raise InputError(f"{file.name}: {reason}")
    outputs.check_file(model, registry.is_refiner)
    trusted = images.split_of(file)
    precision = _prepare_device()
    boxes = int(refinable(trusted.labels).sum())
    trainer = registry.trainer_for(options, images=len(trusted.images), boxes=boxes)
    name = identity.refiner_checkpoint(
        images=[sha256(image.pixels().tobytes()) for image in trusted.images],
        labels_hash=trusted.labels.without_masks().content_hash(),
        recipe=trainer.stored,
        precision=precision,
        version=trainer.version,
    )
    checkpoint = _CheckpointFile(model.with_name(f"{model.name}.{name}.checkpoint"), outputs)
    weights = backbones.download(trainer.starting_weights)

    with control.stop.deferred():
        trained = trainer.train(trusted, precision, weights, checkpoint, control)
        with outputs.file(model, registry.is_refiner) as output:
            output.write(trained.model)
        checkpoint.path.unlink(missing_ok=True)
    return TrainingSummary(str(model), trainer.name, len(trusted.images), boxes, trainer.steps, trained.resumed_from)


class Move(msgspec.Struct):
    id: Any  # as the file has it
    image: str
    class_name: str
    iou: float  # of the new box with the old one
    before: list[float]
    after: list[float]


class RepairSummary(msgspec.Struct):
    objects: int
    moved: int
    estimate: float  # how noisy the boxes seemed, as the ε of `relative` noise
    mean_iou: float | None
    most_moved: list[Move]


@dataclass(frozen=True)
class Repair:
    """What a refiner did to a file. `before` and `after` hold the N objects that it moved, in the file's order."""

    file: CocoFile
    split: Split
    before: Annotations
    after: Annotations
    estimate: float

    def write(self, write: Write) -> None:
        rewrite_coco(self.file, [Edit(self.before, self.after, ("bbox",))], write)

    @cached_property
    def ious(self) -> Floats:
        """(N,)"""
        return box_iou(self.before.boxes, self.after.boxes)

    @cached_property
    def furthest_first(self) -> list[int]:
        return np.argsort(self.ious, kind="stable").tolist()

    @cached_property
    def moves(self) -> list[Move]:
        """The furthest first."""
        before = self.before
        rounded_ious = self.ious.round(3).tolist()
        return [
            Move(
                id=self.file.object_id(int(before.position[row])),
                image=before.images[before.image[row]].file_name,
                class_name=before.classes[before.label[row]],
                iou=rounded_ious[row],
                before=before.boxes[row].tolist(),
                after=self.after.boxes[row].tolist(),
            )
            for row in self.furthest_first
        ]

    @property
    def summary(self) -> RepairSummary:
        return RepairSummary(
            objects=len(self.file.records),
            moved=len(self.moves),
            estimate=round(self.estimate, 3),
            mean_iou=float(self.ious.mean()) if self.moves else None,
            most_moved=self.moves[:MOST_MOVED],
        )


def apply(model: Path, file: CocoFile, images: ImageFolder, *, weigh: bool, progress: Progress) -> Repair:
    if not registry.is_refiner(model):
        raise InputError(f"{model} is not a whole refiner. Give first the file that `noisekit refine train` wrote.")
    split = images.split_of(file)
    refiner = registry.load_refiner(read_input(model), str(model), _prepare_device())
    refined = refiner.refine(split, weigh=weigh, progress=progress)
    moved = refined.moved(split.labels)
    after = refined.applied_to(split.labels)
    return Repair(file, split, split.labels.take(moved), after.take(moved), refined.strength)
