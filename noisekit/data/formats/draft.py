"""Where a reader's files come from, and the COCO document that it fills."""

import codecs
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Protocol

import msgspec

from noisekit.data.coco_reading import CocoFile, class_name, parse_coco, repairs_made
from noisekit.data.image_files import SUFFIXES
from noisekit.data.records import Record

THREADS = 16  # the files may be on S3
READ_AT_ONCE = 256  # files


class Folder(Protocol):
    def uri(self, key: str = "") -> str: ...
    def get(self, key: str) -> bytes: ...
    def exists(self, key: str) -> bool: ...
    def list(self) -> Mapping[str, Any]: ...


class LabelFile(NamedTuple):
    name: str
    where: str  # its place, for messages
    data: bytes


@dataclass(frozen=True)
class Source:
    """The labels that a user named, and the folders around them."""

    labels: Folder
    file: str | None  # the one file in `labels` that was named, if it was a file
    images: Callable[[], Folder]  # for formats that do not state an image's name or size
    above: Callable[[], Sequence[Folder]] = tuple  # the nearest few folders, for a list of class names
    is_output: Callable[[str], bool] = lambda name: False  # whether noisekit wrote a file in `labels`

    @property
    def uri(self) -> str:
        return self.labels.uri(self.file or "")

    def names(self) -> list[str]:
        return visible(self.labels.list())

    def read(self, name: str) -> bytes:
        return self.labels.get(name).removeprefix(codecs.BOM_UTF8)

    def read_all(self, names: list[str]) -> Iterator[LabelFile]:
        with ThreadPoolExecutor(THREADS) as pool:
            for start in range(0, len(names), READ_AT_ONCE):
                batch = names[start : start + READ_AT_ONCE]
                for name, data in zip(batch, pool.map(self.read, batch), strict=True):
                    yield LabelFile(name, self.labels.uri(name), data)


def visible(names: Iterable[str]) -> list[str]:
    """Sorted, and without what macOS and editors leave about."""
    return sorted(name for name in names if not _is_hidden(name))


def _is_hidden(name: str) -> bool:
    return any(part.startswith((".", "__MACOSX")) for part in name.split("/"))


def image_names(folder: Folder) -> list[str]:
    return [name for name in visible(folder.list()) if name.lower().endswith(SUFFIXES)]


def base_name(path: str) -> str:
    return PurePosixPath(path.replace("\\", "/")).name


@dataclass
class Draft:
    """A COCO document that a reader fills: an image, then its objects, then the next image."""

    name: str
    classes: dict[str, int] = field(default_factory=dict)
    images: list[Record] = field(default_factory=list)
    objects: list[msgspec.Raw] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)

    def add_class(self, name: str) -> int:
        """Its category id, which is new only if its name is."""
        return self.classes.setdefault(class_name(name), len(self.classes) + 1)

    def add_image(self, file_name: str, width: int, height: int) -> None:
        self.images.append({"id": len(self.images) + 1, "file_name": file_name, "width": width, "height": height})

    def add_object(self, name: str, bbox: list[float], segmentation: Any = None, **extra: Any) -> None:
        """To the latest image."""
        record = {
            "id": len(self.objects) + 1,
            "image_id": len(self.images),
            "category_id": self.add_class(name),
            "bbox": bbox,
            "segmentation": segmentation or [],
            "iscrowd": 0,
            **extra,
        }
        self.objects.append(msgspec.Raw(msgspec.json.encode(record)))

    def finish(self) -> CocoFile:
        categories = [{"id": number, "name": name} for name, number in self.classes.items()]
        document = {"images": self.images, "categories": categories, "annotations": self.objects}
        file = parse_coco(msgspec.json.encode(document), self.name)
        # These formats state no areas, so measuring them is no repair.
        coco_repairs = {what: count for what, count in file.repairs.items() if not what.startswith("areas")}
        return replace(file, repairs=repairs_made(self.repairs) | coco_repairs)


def box_around(coordinates: Sequence[float]) -> list[float]:
    """Of [x0, y0, x1, y1, ...]."""
    xs = coordinates[::2]
    ys = coordinates[1::2]
    left = min(xs)
    top = min(ys)
    return [left, top, max(xs) - left, max(ys) - top]
