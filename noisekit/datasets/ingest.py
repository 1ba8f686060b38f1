"""From a sweep's `dataset` to a dataset in the store. Whatever would spoil a study stops here."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import msgspec
import numpy as np

from noisekit import identity
from noisekit.data import ExifRule, checks, subsets
from noisekit.data.annotations import Annotations
from noisekit.data.coco import CocoFile, encode_coco
from noisekit.data.image_files import locate, needs_turn
from noisekit.data.polygons import Bools
from noisekit.datasets import shards
from noisekit.datasets.dataset import Dataset, Manifest, StoredSplit
from noisekit.datasets.schema import DatasetSource, Holdout, SplitSource
from noisekit.datasets.shards import File, Member
from noisekit.errors import InputError, suggestion
from noisekit.files import sha256
from noisekit.storage import documents
from noisekit.storage.keys import slug
from noisekit.storage.sources import open_folder, read_labels, usual_images
from noisekit.storage.store import Store
from noisekit.temporary import scratch_folder

GENERATED = "shapes"
BUILT_FROM = {  # the arguments of `noisekit data`
    "coco-subset": "--download",
    "cityscapes": "gtFine_trainvaltest.zip leftImg8bit_trainvaltest.zip",
    "voc2012": "VOCdevkit",
}


class NotBuiltError(InputError):
    """One of the papers' datasets is not in the store yet."""

    def __init__(self, name: str, where: str, options: str) -> None:
        super().__init__(
            f"{where} has no dataset {name} yet. Build it with: noisekit data {name} {BUILT_FROM[name]} {options}"
        )
        self.name = name


class _Name(msgspec.Struct):
    dataset: str


@dataclass(frozen=True)
class RawSplit:
    """Labels as they were read, and the file of each of their images."""

    file: CocoFile
    images: list[File]

    def part(self, keep: Bools, *, own_repairs: bool = True) -> "RawSplit":
        """Some of the images. A file's repairs are counted with one of its parts only."""
        file = replace(
            self.file, labels=self.file.labels.with_images(keep), repairs=self.file.repairs if own_repairs else {}
        )
        return RawSplit(file, list(compress(self.images, keep)))


@dataclass(frozen=True)
class _Split:
    labels: Annotations
    members: list[Member]
    turn: list[bool]


def resolve(source: DatasetSource, store: Store, *, write: bool = True) -> Dataset:
    """The dataset that a source now means. Without `write`, the store is left as it was."""
    if source.name is None:
        splits = {name: read_split(name, split, store) for name, split in source.splits.items()}
        return store_dataset(
            splits, source.classes, store, exif=source.exif, holdout=source.split, write=write, chosen=True
        )
    if store.exists(key := f"names/{slug(source.name)}.json"):
        return Dataset.open(store, documents.read(store, key, _Name).dataset)
    if store.exists(f"datasets/{slug(source.name)}/dataset.json"):
        return Dataset.open(store, source.name)
    if source.name in BUILT_FROM:
        raise NotBuiltError(source.name, store.uri(), f"--store {shlex.quote(store.uri())}")
    if source.name != GENERATED:
        known = dict.fromkeys([GENERATED, *BUILT_FROM, *(name.removesuffix(".json") for name in store.list("names"))])
        raise InputError(f"dataset: {store.uri()} has no dataset {source.name!r}. {suggestion(source.name, known)}")
    dataset = _generate(store, write)
    if write:
        give_name(dataset, GENERATED)
    return dataset


def give_name(dataset: Dataset, name: str) -> None:
    documents.write(dataset.store, f"names/{slug(name)}.json", _Name(dataset.digest))


def _generate(store: Store, write: bool) -> Dataset:
    from noisekit.datasets.shapes import write_shapes

    with scratch_folder() as folder:
        splits = {}
        for seed, (name, count) in enumerate({"train": 240, "test": 60}.items()):
            write_shapes(folder, name, count, seed)
            splits[name] = SplitSource(annotations=f"{folder}/{name}.json", images=f"{folder}/{name}")
        return resolve(DatasetSource.model_validate(splits), store, write=write)


def read_split(name: str, source: SplitSource, store: Store | None) -> RawSplit:
    location = source.images or usual_images(source.annotations, store)
    file, folder = read_labels(source.annotations, location, source.format, store), open_folder(location, store)
    if not (listing := folder.list()):
        raise InputError(f"dataset.{name}.images: {location} is not a folder with files in it.")
    return RawSplit(file, [File(folder, key, listing[key]) for key in locate(file.labels.images, listing, location)])


def store_dataset(
    raw: dict[str, RawSplit],
    classes: Sequence[str] | None,
    store: Store,
    *,
    exif: ExifRule,
    holdout: Holdout | None = None,
    write: bool = True,
    chosen: bool = False,
) -> Dataset:
    """`chosen` says that a user typed `classes`, so one without training objects is a mistake."""
    _classes(classes, raw["train"].file, chosen)  # a misspelt class should not wait for the images
    members = shards.add_images(store, [file for split in raw.values() for file in split.images], write=write)
    if holdout:
        raw = raw | _held_out(raw["train"], members, holdout)
    classes = _classes(classes, raw["train"].file, chosen)
    findings: list[str] = []
    splits = {}
    for name, split in raw.items():
        file, own = split.file, [members[image] for image in split.images]
        turn = [
            needs_turn(image, member.stored, exif, file.name)
            for image, member in zip(file.labels.images, own, strict=True)
        ]
        splits[name] = _Split(file.labels.with_classes(classes), own, turn)
        left_out = {"objects of other classes, left out": len(file.labels) - len(splits[name].labels)}
        counts = file.repairs | checks.oddities(splits[name].labels) | left_out
        findings += [f"{name}: {what}: {count}" for what, count in counts.items() if count]
    for name in splits.keys() - {"test"}:
        splits[name] = _for_training(splits[name], splits["test"], name, findings)
    for name, each in splits.items():
        if each.labels.crowd.all():
            raise InputError(
                f"{raw[name].file.name}: there is no usable object of {', '.join(classes[:20])} for `{name}`."
            )
    findings += [f"test: {line}" for line in checks.rare_classes(splits["test"].labels)]

    encoded = {name: encode_coco(split.labels, format=documents.FORMAT) for name, split in splits.items()}
    stored = {name: _describe(split, encoded[name]) for name, split in splits.items()}
    manifest = Manifest(classes, splits["train"].labels.is_segmented, stored, sorted(findings))
    dataset = Dataset(store, manifest, identity.dataset(manifest), None if write else encoded)
    if write and not store.exists(dataset.key("dataset")):
        for name, data in encoded.items():
            store.put(dataset.key(name), data)
        documents.write(store, dataset.key("dataset"), dataset.manifest)
    return dataset


def _held_out(whole: RawSplit, members: dict[File, Member], holdout: Holdout) -> dict[str, RawSplit]:
    """Images are drawn by their content, so copies stay together, and no edit of a label moves an image."""
    ranks = subsets.ranks([members[image].sha256 for image in whole.images], holdout.seed)
    parts, taken = {}, 0
    for name, share in (("test", holdout.test), ("val", holdout.val)):
        if share:
            count = max(1, round(share * (ranks.max() + 1)))
            parts[name] = whole.part((taken <= ranks) & (ranks < taken + count), own_repairs=False)
            taken += count
    return parts | {"train": whole.part(ranks >= taken)}


def _classes(listed: Sequence[str] | None, train: CocoFile, chosen: bool) -> list[str]:
    """Only the training file decides, and by name, so neither its ids nor a test label can change a training."""
    present = sorted(name for name, sizes in checks.size_counts(train.labels).items() if any(sizes))
    if not present:
        raise InputError(f"{train.name}: there are no usable objects to train on.")
    for name in listed if listed and chosen else ():
        if name not in present:
            raise InputError(
                f"dataset.classes: {train.name} has no objects of {name!r} to train on. {suggestion(name, present)}"
            )
    return list(listed or present)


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
    return _Split(labels.take(~empty), list(compress(split.members, keep)), list(compress(split.turn, keep)))


def _describe(split: _Split, encoded: bytes) -> StoredSplit:
    labels, turned = split.labels, np.flatnonzero(split.turn).tolist()
    pixels = identity.pixels([member.sha256 for member in split.members], turned)
    counts = checks.size_counts(labels), checks.size_counts(labels.sized_by_boxes())
    return StoredSplit(
        split.members, turned, pixels, identity.split(pixels, labels.content_hash()), sha256(encoded), *counts
    )
