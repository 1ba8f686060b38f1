"""From a sweep's `dataset` to a dataset in the store. Whatever would spoil a study stops here."""

import codecs
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from noisekit.data import checks
from noisekit.data.annotations import Annotations
from noisekit.data.coco import CocoFile, encode_coco, parse_coco, read_coco
from noisekit.data.pictures import locate, needs_turn
from noisekit.errors import InputError, suggestion
from noisekit.files import digest, sha256
from noisekit.store import MissingKeyError, Store
from noisekit.sweep import documents, shards
from noisekit.sweep.datasets import Dataset, Manifest, StoredSplit
from noisekit.sweep.schema import DatasetSource, SplitSource, slug
from noisekit.sweep.shards import File, Member

FEW_TEST_OBJECTS = 30
GENERATED = "shapes"


class _Name(msgspec.Struct):
    dataset: str


@dataclass(frozen=True)
class _Split:
    labels: Annotations
    members: list[Member]
    turn: list[bool]


def resolve(source: DatasetSource, store: Store, *, write: bool = True) -> Dataset:
    """The dataset that a source now means. Without `write`, the store is left as it was."""
    if source.name is None:
        return _ingest(source, store, write)
    key = f"names/{slug(source.name)}.json"
    if store.exists(key):
        return Dataset.open(store, documents.read(store, key, _Name).dataset)
    if store.exists(f"datasets/{slug(source.name)}/dataset.json"):
        return Dataset.open(store, source.name)
    if source.name != GENERATED:
        known = [GENERATED, *(name.removesuffix(".json") for name in store.list("names"))]
        raise InputError(f"dataset: {store.uri()} has no dataset {source.name!r}. {suggestion(source.name, known)}")
    dataset = _generate(store, write)
    if write:
        documents.write(store, key, _Name(dataset.digest))
    return dataset


def _generate(store: Store, write: bool) -> Dataset:
    from noisekit.data.shapes import write_shapes

    with tempfile.TemporaryDirectory(prefix="noisekit-") as folder:
        splits = {}
        for seed, (name, count) in enumerate({"train": 240, "test": 60}.items()):
            write_shapes(Path(folder), name, count, seed)
            splits[name] = SplitSource(annotations=f"{folder}/{name}.json", images=f"{folder}/{name}")
        return _ingest(DatasetSource.model_validate(splits), store, write)


def _ingest(source: DatasetSource, store: Store, write: bool) -> Dataset:
    files = {name: read_labels(split.annotations, store) for name, split in source.splits.items()}
    classes = _classes(source, files["train"])
    images = _find_images(source, files, store)
    members = shards.add_images(store, [file for found in images.values() for file in found], write=write)
    findings: list[str] = []
    splits = {}
    for name, file in files.items():
        own = [members[image] for image in images[name]]
        turn = [
            needs_turn(image, member.stored, source.exif, file.name)
            for image, member in zip(file.labels.images, own, strict=True)
        ]
        splits[name] = _Split(file.labels.with_classes(classes), own, turn)
        left_out = len(file.labels) - len(splits[name].labels)
        counts = file.repairs | checks.oddities(splits[name].labels) | {"objects of other classes, left out": left_out}
        findings += [f"{name}: {what}: {count}" for what, count in counts.items() if count]
    for name in splits.keys() - {"test"}:
        splits[name] = _for_training(splits[name], splits["test"], name, findings)
    for name, split in splits.items():
        if split.labels.crowd.all():
            raise InputError(
                f"{files[name].name}: there is no usable object of {', '.join(classes[:20])} for `{name}`."
            )
    test_counts = {name: sum(sizes) for name, sizes in checks.size_counts(splits["test"].labels).items()}
    if few := [f"{name} ({count})" for name, count in test_counts.items() if count < FEW_TEST_OBJECTS]:
        findings.append(f"test: classes with too few objects for their slopes to mean much: {', '.join(few)}")

    encoded = {name: encode_coco(split.labels, format=documents.FORMAT) for name, split in splits.items()}
    stored = {name: _describe(split, encoded[name]) for name, split in splits.items()}
    dataset = Dataset(store, Manifest(classes, splits["train"].labels.is_segmented, stored, sorted(findings)))
    if write and not store.exists(dataset.key("dataset")):
        for name, data in encoded.items():
            store.put(dataset.key(name), data)
        documents.write(store, dataset.key("dataset"), dataset.manifest)
    return dataset


def read_labels(location: str, store: Store) -> CocoFile:
    if "://" not in location:
        return read_coco(Path(location))
    folder, _, name = location.rpartition("/")
    try:
        return parse_coco(store.beside(folder).get(name).removeprefix(codecs.BOM_UTF8), location)
    except MissingKeyError as error:
        raise InputError(str(error)) from None


def _classes(source: DatasetSource, train: CocoFile) -> list[str]:
    """Only the training file decides, and by name, so neither its ids nor a test label can change a training."""
    present = sorted(name for name, sizes in checks.size_counts(train.labels).items() if any(sizes))
    if not present:
        raise InputError(f"{train.name}: there are no usable objects to train on.")
    for name in source.classes or ():
        if name not in present:
            raise InputError(f"dataset.classes: {train.name} has no objects of {name!r}. {suggestion(name, present)}")
    return list(source.classes or present)


def _find_images(source: DatasetSource, files: dict[str, CocoFile], store: Store) -> dict[str, list[File]]:
    folders = {split.images: store.beside(split.images) for split in source.splits.values()}
    listings = {location: folder.list() for location, folder in folders.items()}
    found = {}
    for name, split in source.splits.items():
        folder, listing = folders[split.images], listings[split.images]
        if not listing:
            raise InputError(f"dataset.{name}.images: {split.images} is not a folder with files in it.")
        found[name] = [
            File(folder, key, listing[key]) for key in locate(files[name].labels.images, listing, split.images)
        ]
    return found


def _for_training(split: _Split, test: _Split, name: str, findings: list[str]) -> _Split:
    """Filter once, before any noise, so that every level learns from the same objects."""
    held_out = {member.sha256 for member in test.members}
    shared = held_out & {member.sha256 for member in split.members}
    if len(shared) > len(held_out) / 2:
        raise InputError(
            f"dataset.test: {len(shared)} of its {len(held_out)} images are also in `{name}`, by content. "
            "Give a test set of other images."
        )
    keep = np.array([member.sha256 not in shared for member in split.members], bool)
    labels = split.labels.with_images(keep)
    empty = checks.lacks_area(labels)
    counts = {
        "images that are also test images, left out": (~keep).sum(),
        "objects without area, left out": empty.sum(),
    }
    findings += [f"{name}: {what}: {count}" for what, count in counts.items() if count]
    kept = np.flatnonzero(keep)
    return replace(
        split, labels=labels.take(~empty), members=[split.members[i] for i in kept], turn=[split.turn[i] for i in kept]
    )


def _describe(split: _Split, encoded: bytes) -> StoredSplit:
    turned = np.flatnonzero(split.turn).tolist()
    pixels = digest([[member.sha256 for member in split.members], turned])
    content = digest([pixels, split.labels.content_hash()])
    return StoredSplit(split.members, turned, pixels, content, sha256(encoded), checks.size_counts(split.labels))
