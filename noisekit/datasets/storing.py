"""From splits as they were read to a dataset in the store. Whatever would spoil a study stops here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from noisekit import identity
from noisekit.data import ExifRule, checks, lvis
from noisekit.data.annotations import Annotations
from noisekit.data.coco import CocoFile, encode_coco
from noisekit.data.image_files import needs_turn
from noisekit.data.polygons import Bools
from noisekit.datasets import separation, shards
from noisekit.datasets.copies.finder import CopyFinder
from noisekit.datasets.copies.kept import Looks
from noisekit.datasets.dataset import Dataset, Manifest, StoredSplit
from noisekit.datasets.reading import RawSplit
from noisekit.datasets.schema import CopyRule, GroupBy, Holdout
from noisekit.datasets.separation import Part
from noisekit.datasets.shards import File, Member
from noisekit.errors import InputError, suggestion
from noisekit.files import sha256
from noisekit.storage import documents
from noisekit.storage.store import Store


@dataclass(frozen=True)
class _CheckedSplit:
    labels: Annotations
    members: list[Member]  # one for each image
    turn: list[bool]  # for each image, whether its EXIF rotation applies
    findings: dict[str, int]  # how often each thing was repaired, odd or left out
    groups: list[int]  # see StoredSplit


def store_dataset(
    raw: dict[str, RawSplit],
    classes: Sequence[str] | None,
    store: Store,
    *,
    exif: ExifRule,
    holdout: Holdout | None = None,
    copies: CopyRule = "all",
    group_by: GroupBy | None = None,
    write: bool = True,
    chosen: bool = False,
) -> Dataset:
    """`chosen` says that a user typed `classes`, so one without training objects is a mistake."""
    _classes(classes, raw["train"].file, chosen)  # a misspelt class should not wait for the images
    image_files = [file for split in raw.values() for file in split.images]
    members = shards.add_images(store, image_files, write=write)
    finder = CopyFinder(Looks(store, members, write=write), copies, group_by)
    parts = separation.separate(raw, members, finder, holdout)
    classes = _classes(classes, parts["train"].raw.file, chosen)

    splits = {name: _check_split(part, classes, members, exif) for name, part in parts.items()}
    for name, split in splits.items():
        if name != "test":
            splits[name] = _for_training(split, parts[name].keep)
    for name, split in splits.items():
        if split.labels.crowd.all():
            listed = ", ".join(classes[: checks.MAX_CLASSES_NAMED])
            raise InputError(f"{parts[name].raw.file.name}: there is no usable object of {listed} for `{name}`.")
    return _save(splits, classes, store, write)


def _classes(listed: Sequence[str] | None, train: CocoFile, chosen: bool) -> list[str]:
    """Only the training file decides, and by name, so neither its ids nor a test label can change a training."""
    present = sorted(name for name, sizes in checks.size_counts(train.labels).items() if any(sizes))
    if not present:
        raise InputError(f"{train.name}: there are no usable objects to train on.")
    if not listed:
        return present
    absent = [name for name in listed if name not in present]
    if absent and chosen:
        name = absent[0]
        raise InputError(
            f"dataset.classes: {train.name} has no objects of {name!r} to train on. {suggestion(name, present)}"
        )
    return list(listed)


def _check_split(part: Part, classes: list[str], stored: Mapping[File, Member], exif: ExifRule) -> _CheckedSplit:
    """With only the objects of `classes`, and with each image's size checked against its file."""
    file = part.raw.file
    members = [stored[image] for image in part.raw.images]
    turn = [
        needs_turn(image, member.stored, exif, file.name)
        for image, member in zip(file.labels.images, members, strict=True)
    ]
    labels = file.labels.with_classes(classes)
    left_out = {"objects of other classes, left out": len(file.labels) - len(labels)}
    return _CheckedSplit(
        labels, members, turn, file.repairs | checks.oddities(labels) | left_out | part.findings, part.groups
    )


def _for_training(split: _CheckedSplit, keep: Bools) -> _CheckedSplit:
    """Filter once, before any noise, so that every level learns from the same objects."""
    labels = split.labels.with_images(keep)
    lacks_area = checks.lacks_area(labels)
    left_out = {"objects without area, left out": int(lacks_area.sum())}
    return _CheckedSplit(
        labels=labels.take(~lacks_area),
        members=list(compress(split.members, keep)),
        turn=list(compress(split.turn, keep)),
        findings=split.findings | left_out,
        groups=[],
    )


def _save(splits: dict[str, _CheckedSplit], classes: list[str], store: Store, write: bool) -> Dataset:
    encoded = {name: encode_coco(split.labels, format=documents.FORMAT) for name, split in splits.items()}
    manifest = Manifest(
        classes=classes,
        masks=splits["train"].labels.is_segmented,
        splits={name: _describe(name, split, encoded[name]) for name, split in splits.items()},
        findings=_findings(splits),
    )
    digest = identity.dataset(manifest)
    if not write:
        return Dataset(store, manifest, digest, unwritten=encoded)
    dataset = Dataset(store, manifest, digest)
    if not store.exists(dataset.key("dataset")):
        for name, data in encoded.items():
            store.put(dataset.key(name), data)
        documents.write(store, dataset.key("dataset"), manifest)  # last, since it marks the dataset as whole
    return dataset


def _findings(splits: dict[str, _CheckedSplit]) -> list[str]:
    lines = [f"test: {line}" for line in checks.rare_classes(splits["test"].labels)]
    for name, split in splits.items():
        lines += [f"{name}: {what}: {count}" for what, count in split.findings.items() if count]
    return sorted(lines)


def _describe(name: str, split: _CheckedSplit, encoded: bytes) -> StoredSplit:
    turned = np.flatnonzero(split.turn).tolist()
    pixels_digest = identity.pixels([member.sha256 for member in split.members], turned)
    lvis_fields = lvis.all_fields(split.labels) if name == "test" else []  # they change no weight
    return StoredSplit(
        members=split.members,
        turned=turned,
        pixels_digest=pixels_digest,
        digest=identity.split(pixels_digest, split.labels.content_hash(), lvis=lvis_fields, groups=split.groups),
        file_sha256=sha256(encoded),
        size_counts=checks.size_counts(split.labels),
        box_size_counts=checks.size_counts(split.labels.sized_by_boxes()),
        groups=split.groups,
    )
