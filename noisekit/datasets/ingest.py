"""The dataset that a sweep's `dataset` means: one that has a name in the store, or one made from users' files."""

import shlex

import msgspec

from noisekit.datasets.dataset import Dataset
from noisekit.datasets.reading import read_split
from noisekit.datasets.schema import DatasetSource, SplitSource
from noisekit.datasets.storing import store_dataset
from noisekit.errors import InputError, suggestion
from noisekit.storage import documents
from noisekit.storage.keys import slug
from noisekit.storage.store import Store
from noisekit.temporary import scratch_folder

GENERATED = "shapes"
GENERATED_IMAGES = {"train": 240, "test": 60}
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


def resolve(source: DatasetSource, store: Store, *, write: bool = True) -> Dataset:
    """The dataset that a source now means. Without `write`, the store is left as it was."""
    if source.name is not None:
        return _by_name(source.name, store, write)
    splits = {name: read_split(name, split, store) for name, split in source.splits.items()}
    return store_dataset(
        splits,
        source.classes,
        store,
        exif=source.exif,
        holdout=source.split,
        copies=source.copies,
        group_by=source.group_by,
        write=write,
        chosen=True,
    )


def give_name(dataset: Dataset, name: str) -> None:
    documents.write(dataset.store, _name_key(name), _Name(dataset.digest))


def named_datasets(store: Store) -> list[str]:
    """The digests that names now mean."""
    return [documents.read(store, key, _Name).dataset for key in documents.keys_in(store, "names")]


def _name_key(name: str) -> str:
    return f"names/{slug(name)}.json"


def _by_name(name: str, store: Store, write: bool) -> Dataset:
    """A digest serves as a name too."""
    if store.exists(_name_key(name)):
        digest = documents.read(store, _name_key(name), _Name).dataset
        return Dataset.open(store, digest)
    if store.exists(f"datasets/{slug(name)}/dataset.json"):
        return Dataset.open(store, name)
    if name == GENERATED:
        return _generate(store, write)
    if name in BUILT_FROM:
        raise NotBuiltError(name, store.uri(), f"--store {shlex.quote(store.uri())}")
    stored_names = [key.removesuffix(".json") for key in store.list("names")]
    known = dict.fromkeys([GENERATED, *BUILT_FROM, *stored_names])
    raise InputError(f"dataset: {store.uri()} has no dataset {name!r}. {suggestion(name, known)}")


def _generate(store: Store, write: bool) -> Dataset:
    from noisekit.datasets.shapes import write_shapes

    with scratch_folder() as folder:
        splits = {}
        for seed, (name, count) in enumerate(GENERATED_IMAGES.items()):
            write_shapes(folder, name, count, seed)
            splits[name] = SplitSource(annotations=f"{folder}/{name}.json", images=f"{folder}/{name}")
        dataset = resolve(DatasetSource.model_validate({**splits, "copies": "exact"}), store, write=write)
    if write:
        give_name(dataset, GENERATED)
    return dataset
