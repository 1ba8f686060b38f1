"""The papers' datasets, built from their official downloads: folders or zip files, here or on S3."""

import codecs
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from noisekit.data import image_files, subsets
from noisekit.data.coco import CocoFile
from noisekit.data.formats import cityscapes, voc
from noisekit.data.formats.draft import Source, visible
from noisekit.datasets import ingest
from noisekit.datasets.dataset import Dataset
from noisekit.datasets.ingest import RawSplit
from noisekit.datasets.schema import SPLITS
from noisekit.datasets.shards import File
from noisekit.errors import InputError, suggestion
from noisekit.progress import SILENT, Progress
from noisekit.storage.download import download
from noisekit.storage.sources import open_folder
from noisekit.storage.store import FolderStore, Store

COCO_URL = "http://images.cocodataset.org"
COCO_CLASSES = (
    "bicycle",
    "traffic light",
    "dog",
    "umbrella",
    "skateboard",
    "bottle",
    "pizza",
    "chair",
    "tv",
    "oven",
    "vase",
)
COCO_TRAIN, COCO_VAL = 19_946, 5_054
CITYSCAPES_TRAIN, CITYSCAPES_VAL = 2_400, 575
SEED = 0


@dataclass(frozen=True)
class Downloads:
    """Where COCO's files go, and come from, when the sources lack them."""

    folder: Path
    url: str = COCO_URL
    progress: Progress = SILENT

    def fetch(self, keys: Sequence[str], check: Callable[[Path], object]) -> None:
        download({f"{self.url.rstrip('/')}/{key}": self.folder / key for key in keys}, check, self.progress)


class _Sources:
    """Some folders and zip files as one. A folder's own zip files count too, as after a plain download."""

    def __init__(self, locations: Sequence[str], store: Store) -> None:
        self.files: dict[str, File] = {}
        for location in locations:
            if not (added := self.add(folder := open_folder(location, store))):
                raise InputError(f"{location} is neither a zip file nor a folder with files in it.")
            for name in added:
                if name.lower().endswith(".zip") and "/" not in name:
                    self.add(open_folder(folder.uri(name), store))

    def add(self, folder: Store) -> list[str]:
        listing = folder.list()
        self.files |= {folder.uri(name): File(folder, name, listing[name]) for name in visible(listing)}
        return list(listing)

    def find(self, pattern: str) -> dict[str, File]:
        """The files whose paths end in `pattern`, by that ending. Of two copies, the earlier source's counts."""
        matches = ((re.search(f"/({pattern})$", path), file) for path, file in reversed(self.files.items()))
        return dict(sorted((match[1], file) for match, file in matches if match))

    def require(self, pattern: str, what: str) -> dict[str, File]:
        if not (found := self.find(pattern)):
            raise InputError(f"The sources hold no {what}. Add the folder or zip file that has it.")
        return found


class _Found:
    """Some of the sources' files, as the folder that a reader expects."""

    def __init__(self, files: dict[str, File]) -> None:
        self.files = files

    def uri(self, key: str = "") -> str:
        return self.files[key].folder.uri(self.files[key].name) if key else next(iter(self.files.values())).folder.uri()

    def get(self, key: str) -> bytes:
        return self.files[key].read()

    def exists(self, key: str) -> bool:
        return key in self.files

    def list(self) -> dict[str, File]:
        return self.files


def _with_images(file: CocoFile, found: dict[str, File], mend: str) -> RawSplit:
    by_name = {PurePosixPath(name).name: each for name, each in found.items()}
    names = [PurePosixPath(image.file_name).name for image in file.labels.images]
    if missing := [name for name in names if name not in by_name]:
        raise InputError(f"The sources lack {len(missing):,} of {len(names):,} images, such as {missing[0]}. {mend}")
    return RawSplit(file, [by_name[name] for name in names])


def _train_and_val(whole: RawSplit, train: int, val: int) -> dict[str, RawSplit]:
    """A smaller source is split in the same proportion."""
    ranks = subsets.ranks([PurePosixPath(image.file_name).name for image in whole.file.labels.images], SEED)
    held = ranks < max(1, round(len(ranks) * val / (train + val)))
    return {"train": whole.part(~held), "val": whole.part(held, own_repairs=False)}


def _coco_subset(sources: _Sources, downloads: Downloads | None) -> tuple[dict[str, RawSplit], Sequence[str]]:
    if downloads and len(sources.find(r"instances_(train|val)2017\.json")) < 2:
        downloads.fetch([key := "annotations/annotations_trainval2017.zip"], _check_zip)
        sources.add(open_folder(downloads.folder / key))
    splits = {}
    for part, most in (("train2017", COCO_TRAIN + COCO_VAL), ("val2017", None)):
        (labels,) = sources.require(
            rf"instances_{part}\.json", f"instances_{part}.json (--download fetches it)"
        ).values()
        file = subsets.coco_subset(
            labels.read().removeprefix(codecs.BOM_UTF8), labels.folder.uri(labels.name), COCO_CLASSES, most, SEED
        )
        pattern = rf"{part}/[^/]+"
        if downloads:
            have, names = sources.find(pattern), (PurePosixPath(image.file_name).name for image in file.labels.images)
            downloads.fetch([key for name in names if (key := f"{part}/{name}") not in have], _check_image)
            sources.add(FolderStore(downloads.folder / part))
        splits[part] = _with_images(file, sources.find(pattern), f"Add {part}.zip, or --download to fetch just these.")
    return _train_and_val(splits["train2017"], COCO_TRAIN, COCO_VAL) | {"test": splits["val2017"]}, COCO_CLASSES


def _check_image(path: Path) -> None:
    image_files.inspect(path.read_bytes(), str(path))


def _check_zip(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            whole = archive.testzip() is None
    except Exception:  # zipfile has no one error for a damaged archive
        whole = False
    if not whole:
        raise InputError(f"{path} is damaged.")


def _cityscapes(sources: _Sources, downloads: Downloads | None) -> tuple[dict[str, RawSplit], Sequence[str]]:
    splits = {}
    for part in ("train", "val"):
        labels = sources.require(
            rf"{part}/[^/]+/[^/]+_gtFine_polygons\.json", f"gtFine/{part} (gtFine_trainvaltest.zip)"
        )
        file = cityscapes.read(Source(_Found(labels), None, lambda: _Found({})), list(labels)).finish()
        images = sources.find(rf"{part}/[^/]+/[^/]+_leftImg8bit\.png")
        splits[part] = _with_images(file, images, "Add leftImg8bit_trainvaltest.zip.")
    return _train_and_val(splits["train"], CITYSCAPES_TRAIN, CITYSCAPES_VAL) | {
        "test": splits["val"]
    }, cityscapes.CLASSES


def _voc2012(sources: _Sources, downloads: Downloads | None) -> tuple[dict[str, RawSplit], Sequence[str]]:
    # VOCdevkit may hold other years too.
    year = "VOC2012/" if sources.find(r"VOC2012/ImageSets/Main/train\.txt") else ""
    labels, images = sources.find(rf"{year}Annotations/[^/]+\.xml"), sources.find(rf"{year}JPEGImages/[^/]+")
    splits = {}
    for split, part in (("train", "train"), ("test", "val")):
        (listed,) = sources.require(rf"{year}ImageSets/Main/{part}\.txt", f"ImageSets/Main/{part}.txt").values()
        names = [f"{year}Annotations/{stem}.xml" for stem in listed.read().decode(errors="replace").split()]
        if missing := [name for name in names if name not in labels]:
            raise InputError(f"The sources lack {missing[0]}, which {part}.txt lists. Unpack the download again.")
        file = voc.read(Source(_Found(labels), None, lambda: _Found(images)), names).finish()
        splits[split] = _with_images(file, images, "Add the folder JPEGImages.")
    return splits, sorted(splits["train"].file.labels.classes)


BUILDERS = {"coco-subset": _coco_subset, "cityscapes": _cityscapes, "voc2012": _voc2012}


def build(name: str, locations: Sequence[str], store: Store, downloads: Downloads | None = None) -> Dataset:
    """Build a dataset into the store, and make `name` mean it."""
    splits, classes = BUILDERS[name](_Sources(locations, store), downloads)
    # The official labels were drawn on the pixels as they are stored, whatever a file's EXIF says.
    dataset = ingest.store_dataset(splits, classes, store, exif="ignore")
    ingest.give_name(dataset, name)
    return dataset


def check_request(name: str, locations: Sequence[str], download: bool) -> None:
    if name not in BUILDERS:
        raise InputError(f"There is no dataset {name!r} to build. {suggestion(name, BUILDERS)}")
    if download and name != "coco-subset":
        raise InputError(f"Only COCO can be downloaded. Get {name} from its makers, and give its files.")
    if not (locations or download):
        raise InputError(f"Say where its files are, as in: noisekit data {name} {ingest.BUILT_FROM[name]}")


def describe(name: str, dataset: Dataset) -> dict[str, Any]:
    splits = {split: dataset.manifest.splits[split] for split in SPLITS if split in dataset.manifest.splits}
    return {
        "name": name,
        "digest": dataset.digest,
        "store": dataset.store.uri(),
        "classes": dataset.manifest.classes,
        "images": {split: len(own.members) for split, own in splits.items()},
        "objects": {split: sum(map(sum, own.size_counts.values())) for split, own in splits.items()},
        "findings": dataset.manifest.findings,
    }
