"""Close-ups of single objects, as two sets of labels have them."""

from collections.abc import Iterable
from typing import NamedTuple

from noisekit.data.annotations import Annotations
from noisekit.data.image_files import ImageSource
from noisekit.report.crops import draw_crop


class Shown(NamedTuple):
    """One object. Either side may lack it."""

    good: Annotations | None
    doubtful: Annotations | None
    note: str

    @property
    def either(self) -> Annotations:
        labels = self.good or self.doubtful
        assert labels
        return labels

    @property
    def image(self) -> int:
        return int(self.either.image[0])


class Cell(NamedTuple):
    """What the `gallery` macro shows of one object."""

    file: str
    caption: str
    note: str


def cells(
    prefix: str, objects: Iterable[Shown], photographs: dict[int, ImageSource], files: dict[str, bytes]
) -> list[Cell]:
    """A cell for each object. Its close-up is added to `files`."""
    gallery = []
    for number, shown in enumerate(objects, 1):
        photograph = photographs.get(shown.image)
        pixels = photograph.pixels() if photograph else None
        file = f"{prefix}-{number}.jpg"
        files[file] = draw_crop(pixels, shown.good, shown.doubtful)

        labels = shown.either
        class_name = labels.classes[labels.label[0]]
        gallery.append(Cell(file, labels.images[shown.image].file_name, f"{class_name} · {shown.note}"))
    return gallery
