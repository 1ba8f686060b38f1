"""A split as a user's files have it: its labels, and the file of each image."""

from dataclasses import dataclass, replace
from itertools import compress

from noisekit.data.coco import CocoFile
from noisekit.data.image_files import locate
from noisekit.data.polygons import Bools
from noisekit.datasets.schema import SplitSource
from noisekit.datasets.shards import File
from noisekit.errors import InputError
from noisekit.storage.sources import open_folder, read_labels, usual_images
from noisekit.storage.store import Store


@dataclass(frozen=True)
class RawSplit:
    """Labels as they were read, and the file of each of their images."""

    file: CocoFile
    images: list[File]

    def part(self, keep: Bools, *, with_repairs: bool = True) -> RawSplit:
        """Some of the images. A file's repairs are counted with one of its parts only."""
        labels = self.file.labels.with_images(keep)
        repairs = self.file.repairs if with_repairs else {}
        return RawSplit(replace(self.file, labels=labels, repairs=repairs), list(compress(self.images, keep)))


def read_split(name: str, source: SplitSource, store: Store | None) -> RawSplit:
    location = source.images or usual_images(source.annotations, store)
    file = read_labels(source.annotations, location, source.format, store)
    folder = open_folder(location, store)
    listing = folder.list()
    if not listing:
        raise InputError(f"dataset.{name}.images: {location} is not a folder with files in it.")
    keys = locate(file.labels.images, listing, location)
    return RawSplit(file, [File(folder, key, listing[key]) for key in keys])
