"""Datasets in the store: clean labels for each split, the images that they use, and what the checks found."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from noisekit.data.coco import CocoFile, parse_coco
from noisekit.data.image_files import PackedImage, Split
from noisekit.datasets import shards
from noisekit.datasets.shards import Member
from noisekit.errors import InputError
from noisekit.files import sha256
from noisekit.storage import documents
from noisekit.storage.store import Store


class StoredSplit(msgspec.Struct, frozen=True):
    members: list[Member]  # one for each image
    turned: list[int]  # the images whose EXIF rotation applies
    pixels_digest: str
    digest: str  # of the pixels and the labels
    file_sha256: str
    size_counts: dict[str, list[int]]  # by class: small, medium, large
    box_size_counts: dict[str, list[int]]  # the same, by the boxes' areas
    groups: list[int] = []  # of a test set that holds copies: each image's group, by which the bootstrap draws


class Manifest(msgspec.Struct, frozen=True):
    classes: list[str]
    masks: bool
    splits: dict[str, StoredSplit]
    findings: list[str]


class _Placed(msgspec.Struct, gc=False):
    image_id: int
    iscrowd: int


class _Placements(msgspec.Struct):
    annotations: list[_Placed]


@dataclass(frozen=True)
class Dataset:
    store: Store
    manifest: Manifest
    digest: str  # the one that it was stored under, whatever its manifest would come to today
    unwritten: Mapping[str, bytes] | None = None  # each split's labels, in a dry run

    @classmethod
    def open(cls, store: Store, dataset_digest: str) -> Dataset:
        manifest = documents.read(store, f"datasets/{dataset_digest}/dataset.json", Manifest)
        return cls(store, manifest, dataset_digest)

    def key(self, name: str) -> str:
        return f"datasets/{self.digest}/{name}.json"

    def labels(self, split: str) -> CocoFile:
        return parse_coco(self._labels_file(split), self.store.uri(self.key(split)))

    def most_objects(self, split: str) -> int:
        """In one image, crowds aside. It skips the geometry, which is nearly all of the work of `labels`."""
        objects = msgspec.json.decode(self._labels_file(split), type=_Placements).annotations
        counts = Counter(placed.image_id for placed in objects if not placed.iscrowd)
        return max(counts.values(), default=0)

    def _labels_file(self, split: str) -> bytes:
        data = self.unwritten[split] if self.unwritten else self.store.get(self.key(split))
        where = self.store.uri(self.key(split))
        if sha256(data) != self.manifest.splits[split].file_sha256:
            raise InputError(f"{where} is damaged. Delete its folder, and run again from the original files.")
        return data

    @property
    def shard_names(self) -> set[str]:
        return {member.shard for split in self.manifest.splits.values() for member in split.members}

    def image_bytes(self) -> int:
        """What a run fetches from S3, and keeps on its disk."""
        return shards.packed_bytes(self.store, self.shard_names)

    def stage(self, splits: list[str], scratch: Path) -> dict[str, Path]:
        members = [member for split in splits for member in self.manifest.splits[split].members]
        return shards.stage(self.store, members, scratch)

    def load(self, splits: list[str], scratch: Path) -> dict[str, Split]:
        """Some splits, with their images on a local disk."""
        shard_paths = self.stage(splits, scratch)
        loaded = {}
        for split in splits:
            stored = self.manifest.splits[split]
            turned = set(stored.turned)
            images = [
                PackedImage(shard_paths[member.shard], member.offset, member.length, turn=index in turned)
                for index, member in enumerate(stored.members)
            ]
            loaded[split] = Split(self.labels(split).labels, images)
        return loaded
