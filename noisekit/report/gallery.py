"""Pictures of single objects, as two sets of labels have them."""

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


def cells(
    prefix: str, objects: Iterable[Shown], pictures: dict[int, ImageSource], files: dict[str, bytes]
) -> list[tuple[str, str, str]]:
    """Each object's file, caption and note, for the `gallery` macro. Its photograph is added to `files`."""
    found = []
    for number, shown in enumerate(objects, 1):
        labels, picture = shown.either, pictures.get(shown.image)
        files[name := f"{prefix}-{number}.jpg"] = draw_crop(
            picture.pixels() if picture else None, shown.good, shown.doubtful
        )
        found.append((name, labels.images[shown.image].file_name, f"{labels.classes[labels.label[0]]} · {shown.note}"))
    return found
