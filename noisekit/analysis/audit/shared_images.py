"""Two passes brought onto the same images and classes. Both go by name."""

from collections import Counter
from dataclasses import replace

import numpy as np

from noisekit.data import image_files
from noisekit.data.annotations import Annotations, clip_boxes
from noisekit.data.checks import lacks_area
from noisekit.data.coco import CocoFile
from noisekit.data.polygons import Bools, Ints
from noisekit.errors import InputError

UNSHARED = -1
LISTED_CLASSES = 5  # in an error


def on_shared_images(first: CocoFile, second: CocoFile) -> tuple[Annotations, Annotations, Bools]:
    """Each pass's objects in the images that both list, and which of the first's images those are."""
    _require_unique_names(first)
    _require_unique_names(second)
    in_first = _match_images(first, second)
    _require_same_sizes(first, second, in_first)
    _require_a_shared_class(first, second)

    other = second.labels.take(in_first[second.labels.image] != UNSHARED)
    other = replace(other, images=first.labels.images, image=in_first[other.image])
    shared = np.isin(np.arange(len(first.labels.images)), in_first)
    classes = sorted({*first.labels.classes, *other.classes})
    return _comparable(first.labels, shared, classes), _comparable(other, shared, classes), shared


def _comparable(labels: Annotations, images: Bools, classes: list[str]) -> Annotations:
    return audited_objects(labels).with_images(images).with_classes(classes)


def audited_objects(labels: Annotations) -> Annotations:
    """All but crowds and objects without an area, with their boxes inside their images."""
    labels = labels.take(~labels.crowd & ~lacks_area(labels))
    return replace(labels, boxes=clip_boxes(labels.boxes, labels.sizes))


def _match_images(first: CocoFile, second: CocoFile) -> Ints:
    """For each image of the second pass, its number in the first, or UNSHARED."""
    number_of = {image.file_name: number for number, image in enumerate(first.labels.images)}
    names, errors = image_files.match_files(second.labels.images, number_of, first.name, optional=True)
    if errors:
        raise InputError(errors[0])
    if not any(names):
        examples = [repr(file.labels.images[0].file_name) for file in (first, second) if file.labels.images]
        raise InputError(f"{first.name} and {second.name} share no image name: {' and '.join(examples)}.")
    return np.array([number_of[name] if name else UNSHARED for name in names])


def _require_unique_names(file: CocoFile) -> None:
    for name, count in Counter(image.file_name for image in file.labels.images).items():
        if count > 1:
            raise InputError(f"{file.name} lists {name!r} under two ids. An audit goes by name, so merge them.")


def _require_same_sizes(first: CocoFile, second: CocoFile, in_first: Ints) -> None:
    for other, number in zip(second.labels.images, in_first, strict=True):
        if number == UNSHARED:
            continue
        image = first.labels.images[number]
        if (other.width, other.height) != (image.width, image.height):
            raise InputError(
                f"{image.file_name!r} is {image.width}x{image.height} in {first.name}, "
                f"and {other.width}x{other.height} in {second.name}. Export both at one size."
            )


def _require_a_shared_class(first: CocoFile, second: CocoFile) -> None:
    first_classes = set(first.labels.classes)
    second_classes = set(second.labels.classes)
    if first_classes and second_classes and first_classes.isdisjoint(second_classes):
        listed = f"{_first_few(first_classes)} against {_first_few(second_classes)}"
        raise InputError(f"{first.name} and {second.name} share no class name: {listed}. Name the classes alike.")


def _first_few(classes: set[str]) -> str:
    return ", ".join(sorted(classes)[:LISTED_CLASSES])
