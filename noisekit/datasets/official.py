"""The papers' datasets, built from their official downloads: folders or zip files, here or on S3."""

import codecs
import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from noisekit.data import image_files, subsets
from noisekit.data.coco import CocoFile
from noisekit.data.formats import cityscapes, voc
from noisekit.data.formats.draft import Source, visible
from noisekit.datasets import ingest
from noisekit.datasets.dataset import Dataset
from noisekit.datasets.reading import RawSplit
from noisekit.datasets.schema import SPLITS
from noisekit.datasets.shards import File
from noisekit.datasets.storing import store_dataset
from noisekit.errors import InputError, suggestion
from noisekit.progress import SILENT, Progress
from noisekit.storage.download import Check, download
from noisekit.storage.folder import FolderStore
from noisekit.storage.sources import open_folder
from noisekit.storage.store import Store

COCO_URL = "http://images.cocodataset.org"
COCO_ANNOTATIONS = "annotations/annotations_trainval2017.zip"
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
# Images in each split
COCO_TRAIN = 19_946
COCO_VAL = 5_054
CITYSCAPES_TRAIN = 2_400
CITYSCAPES_VAL = 575
SEED = 0


@dataclass(frozen=True)
class Downloads:
    """Where COCO's files go, and come from, when the sources lack them."""

    folder: Path
    url: str = COCO_URL
    progress: Progress = SILENT

    def fetch(self, keys: Sequence[str], check: Check) -> None:
        paths = {f"{self.url.rstrip('/')}/{key}": self.folder / key for key in keys}
        download(paths, check, self.progress)


class DatasetSummary(msgspec.Struct, frozen=True):
    name: str
    digest: str
    store: str
    classes: list[str]
    images: dict[str, int]  # by split
    objects: dict[str, int]  # by split, without crowds
    findings: list[str]


class _Contents(NamedTuple):
    splits: dict[str, RawSplit]
    classes: Sequence[str]


class _Sources:
    """Some folders and zip files as one. A folder's own zip files count too, as after a plain download."""

    def __init__(self, locations: Sequence[str], store: Store) -> None:
        self.files: dict[str, File] = {}
        for location in locations:
            folder = open_folder(location, store)
            added = self.add(folder)
            if not added:
                raise InputError(f"{location} is neither a zip file nor a folder with files in it.")
            for name in added:
                if name.lower().endswith(".zip") and "/" not in name:
                    self.add(open_folder(folder.uri(name), store))

    def add(self, folder: Store) -> list[str]:
        """Gives the names of all that the folder holds."""
        listing = folder.list()
        self.files |= {folder.uri(name): File(folder, name, listing[name]) for name in visible(listing)}
        return list(listing)

    def find(self, pattern: str) -> dict[str, File]:
        """The files whose paths end in `pattern`, by that ending. Of two copies, the earlier source's counts."""
        ending = re.compile(f"/({pattern})$")
        by_ending: dict[str, File] = {}
        for path, file in self.files.items():
            if match := ending.search(path):
                by_ending.setdefault(match[1], file)
        return dict(sorted(by_ending.items()))

    def require(self, pattern: str, what: str) -> dict[str, File]:
        files = self.find(pattern)
        if not files:
            raise InputError(f"The sources hold no {what}. Add the folder or zip file that has it.")
        return files

    def require_one(self, pattern: str, what: str) -> File:
        """For a pattern that only one ending fits."""
        (file,) = self.require(pattern, what).values()
        return file


class _Selection:
    """Some of the sources' files, as the folder that a reader expects."""

    def __init__(self, files: dict[str, File]) -> None:
        self.files = files

    def uri(self, key: str = "") -> str:
        if key:
            return self.files[key].uri
        first = next(iter(self.files.values()))
        return first.folder.uri()

    def get(self, key: str) -> bytes:
        return self.files[key].read()

    def exists(self, key: str) -> bool:
        return key in self.files

    def list(self) -> dict[str, File]:
        return self.files


def _as_source(labels: dict[str, File], images: dict[str, File]) -> Source:
    return Source(_Selection(labels), file=None, images=lambda: _Selection(images))


def _image_names(file: CocoFile) -> list[str]:
    """Without their folders."""
    return [PurePosixPath(image.file_name).name for image in file.labels.images]


def _with_images(file: CocoFile, images: dict[str, File], advice: str) -> RawSplit:
    by_name = {PurePosixPath(path).name: image for path, image in images.items()}
    names = _image_names(file)
    if missing := [name for name in names if name not in by_name]:
        raise InputError(f"The sources lack {len(missing):,} of {len(names):,} images, such as {missing[0]}. {advice}")
    return RawSplit(file, [by_name[name] for name in names])


def _train_and_val(whole: RawSplit, train: int, val: int) -> dict[str, RawSplit]:
    """A smaller source is split in the same proportion."""
    image_ranks = subsets.ranks(_image_names(whole.file), SEED)
    val_count = max(1, round(len(image_ranks) * val / (train + val)))
    is_val = image_ranks < val_count
    return {"train": whole.part(~is_val), "val": whole.part(is_val, with_repairs=False)}


def _coco_subset(sources: _Sources, downloads: Downloads | None) -> _Contents:
    if downloads and len(sources.find(r"instances_(train|val)2017\.json")) < 2:
        downloads.fetch([COCO_ANNOTATIONS], _check_zip)
        sources.add(open_folder(downloads.folder / COCO_ANNOTATIONS))
    train = _coco_part(sources, downloads, "train2017", most=COCO_TRAIN + COCO_VAL)
    test = _coco_part(sources, downloads, "val2017", most=None)
    splits = _train_and_val(train, COCO_TRAIN, COCO_VAL) | {"test": test}
    return _Contents(splits, COCO_CLASSES)


def _coco_part(sources: _Sources, downloads: Downloads | None, part: str, most: int | None) -> RawSplit:
    labels = sources.require_one(rf"instances_{part}\.json", f"instances_{part}.json (--download fetches it)")
    file = subsets.coco_subset(labels.read().removeprefix(codecs.BOM_UTF8), labels.uri, COCO_CLASSES, most, SEED)
    image_pattern = rf"{part}/[^/]+"
    if downloads:
        present = sources.find(image_pattern)
        wanted = [f"{part}/{name}" for name in _image_names(file)]
        downloads.fetch([key for key in wanted if key not in present], _check_image)
        sources.add(FolderStore(downloads.folder / part))
    return _with_images(file, sources.find(image_pattern), f"Add {part}.zip, or --download to fetch just these.")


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


def _cityscapes(sources: _Sources, downloads: Downloads | None) -> _Contents:
    train = _cityscapes_part(sources, "train")
    test = _cityscapes_part(sources, "val")
    splits = _train_and_val(train, CITYSCAPES_TRAIN, CITYSCAPES_VAL) | {"test": test}
    return _Contents(splits, cityscapes.CLASSES)


def _cityscapes_part(sources: _Sources, part: str) -> RawSplit:
    labels = sources.require(rf"{part}/[^/]+/[^/]+_gtFine_polygons\.json", f"gtFine/{part} (gtFine_trainvaltest.zip)")
    images = sources.find(rf"{part}/[^/]+/[^/]+_leftImg8bit\.png")
    file = cityscapes.read(_as_source(labels, images), list(labels))
    return _with_images(file, images, "Add leftImg8bit_trainvaltest.zip.")


def _voc2012(sources: _Sources, downloads: Downloads | None) -> _Contents:
    # VOCdevkit may hold other years too.
    year = "VOC2012/" if sources.find(r"VOC2012/ImageSets/Main/train\.txt") else ""
    labels = sources.find(rf"{year}Annotations/[^/]+\.xml")
    images = sources.find(rf"{year}JPEGImages/[^/]+")
    splits = {}
    for split, part in (("train", "train"), ("test", "val")):
        image_set = sources.require_one(rf"{year}ImageSets/Main/{part}\.txt", f"ImageSets/Main/{part}.txt")
        stems = image_set.read().decode(errors="replace").split()
        names = [f"{year}Annotations/{stem}.xml" for stem in stems]
        if missing := [name for name in names if name not in labels]:
            raise InputError(f"The sources lack {missing[0]}, which {part}.txt lists. Unpack the download again.")
        file = voc.read(_as_source(labels, images), names)
        splits[split] = _with_images(file, images, "Add the folder JPEGImages.")
    return _Contents(splits, sorted(splits["train"].file.labels.classes))


BUILDERS = {"coco-subset": _coco_subset, "cityscapes": _cityscapes, "voc2012": _voc2012}


def build(name: str, locations: Sequence[str], store: Store, downloads: Downloads | None = None) -> Dataset:
    """Build a dataset into the store, and make `name` mean it."""
    splits, classes = BUILDERS[name](_Sources(locations, store), downloads)
    # The official labels were drawn on the pixels as they are stored, whatever a file's EXIF says.
    # The splits stay the published ones, so that scores compare, though COCO holds a few photographs twice.
    dataset = store_dataset(splits, classes, store, exif="ignore", copies="exact")
    ingest.give_name(dataset, name)
    return dataset


def check_request(name: str, locations: Sequence[str], download: bool) -> None:
    if name not in BUILDERS:
        raise InputError(f"There is no dataset {name!r} to build. {suggestion(name, BUILDERS)}")
    if download and name != "coco-subset":
        raise InputError(f"Only COCO can be downloaded. Get {name} from its makers, and give its files.")
    if not (locations or download):
        raise InputError(f"Say where its files are, as in: noisekit data {name} {ingest.BUILT_FROM[name]}")


def describe(name: str, dataset: Dataset) -> DatasetSummary:
    manifest = dataset.manifest
    splits = {split: manifest.splits[split] for split in SPLITS if split in manifest.splits}
    return DatasetSummary(
        name=name,
        digest=dataset.digest,
        store=dataset.store.uri(),
        classes=manifest.classes,
        images={split: len(stored.members) for split, stored in splits.items()},
        objects={split: sum(map(sum, stored.size_counts.values())) for split, stored in splits.items()},
        findings=manifest.findings,
    )
