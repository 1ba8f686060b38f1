"""YOLO's text files, with boxes or polygons, as Ultralytics and Darknet lay them out."""

import re
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import yaml

from noisekit.data.coco_reading import CocoFile
from noisekit.data.formats.draft import THREADS, Draft, Folder, LabelFile, Source, box_around, image_names
from noisekit.data.image_files import upright_size
from noisekit.errors import InputError

NAMES_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "classes.names", "_darknet.labels")
YAML_ENDINGS = (".yaml", ".yml")
SPLIT_FOLDERS = ("train", "val", "valid", "test")
MARGIN = 0.5  # of the image; a coordinate further out than this is in pixels, not shares
DECIMALS = 3  # of coordinates in pixels
SAMPLE_SIZE = 50  # at most, of the files that are read to recognise the format
BOX_LENGTH = 4  # numbers: the centre's x and y, the width and the height

Pairing = tuple[str, ...]  # what the paths of a label file and of its image have in common


class _Classes(NamedTuple):
    names: dict[int, str]  # by number; empty if no file lists them
    has_keypoints: bool = False  # after each box


def is_names_file(name: str) -> bool:
    return PurePosixPath(name).name in NAMES_FILES or name.lower().endswith(YAML_ENDINGS)


def sample(names: list[str]) -> list[str]:
    """Files from all over a folder, since those of images without objects are empty."""
    labels = [name for name in names if not PurePosixPath(name).name.lower().startswith("readme")]
    step = len(labels) // SAMPLE_SIZE + 1
    return labels[::step]


def looks_like_labels(data: bytes) -> bool:
    """Whether it starts with a class's number and four more."""
    return bool(re.match(rb"\s*\d+(\.0*)?([ \t,]+[-+.\d,eE]+){4}", data))


def read(source: Source, names: list[str]) -> CocoFile:
    draft = Draft(source.uri)
    folder = source.images()
    classes = _read_classes(source)
    for name in classes.names.values():
        draft.add_class(name)
    images = image_names(folder)
    label_files = {_pairing(file.name): file for file in source.read_all(names)}
    if source.file and not is_names_file(source.file):  # one label file was named, so only its image is meant
        images = [image for image in images if _pairing(image) in label_files]
    image_by_pairing = _pair_images(images, folder)
    _require_images(label_files, image_by_pairing, folder)
    unlabelled = image_by_pairing.keys() - label_files.keys()
    draft.repairs["images without a label file, kept as having no objects"] = len(unlabelled)

    with ThreadPoolExecutor(THREADS) as pool:
        sizes = list(pool.map(lambda image: upright_size(folder.get(image), folder.uri(image)), images))
    for (pairing, image), size in zip(image_by_pairing.items(), sizes, strict=True):
        draft.add_image(image, *size)
        if pairing in label_files:
            _add_objects(draft, label_files[pairing], size, classes)

    splits = {part for image in images for part in image.lower().split("/") if part in SPLIT_FOLDERS}
    if len(splits) > 1:
        draft.repairs[f"images of several splits ({', '.join(sorted(splits))}), read as one set"] = len(images)
    if not classes.names:
        draft.repairs["classes named by their numbers, as no data.yaml or classes.txt was found"] = len(draft.classes)
    return draft.finish()


def _pairing(name: str) -> Pairing:
    """A label file and its image differ in their suffix, and in lying under `labels` or `images`."""
    parts = PurePosixPath(name).with_suffix("").parts
    return tuple(part for part in parts if part.lower() not in ("labels", "images"))


def _pair_images(images: list[str], folder: Folder) -> dict[Pairing, str]:
    by_pairing: dict[Pairing, str] = {}
    for image in images:
        first = by_pairing.setdefault(_pairing(image), image)
        if first != image:
            raise InputError(f"{folder.uri()}: {first} and {image} would share one label file. Rename one.")
    return by_pairing


def _require_images(label_files: dict[Pairing, LabelFile], images: dict[Pairing, str], folder: Folder) -> None:
    for pairing, file in label_files.items():
        if pairing not in images and looks_like_labels(file.data):
            raise InputError(
                f"{file.where} has no image of its name in {folder.uri()}. YOLO's coordinates are shares of "
                "an image's size, so give the folder of the images, or remove this file."
            )


def _add_objects(draft: Draft, file: LabelFile, size: tuple[int, int], classes: _Classes) -> None:
    for number, line in enumerate(file.data.decode(errors="replace").splitlines(), 1):
        if not line.strip():
            continue
        try:
            name, shares = _parse_line(draft, line, classes)
            _add_object(draft, name, shares, size)
        except ValueError as error:
            raise InputError(f"{file.where}: line {number}: {error}.") from None


def _parse_line(draft: Draft, line: str, classes: _Classes) -> tuple[str, list[float]]:
    """An object's class, and its box or polygon in shares of the image's size. Raises ValueError."""
    try:
        label, *shares = map(float, line.split())
    except ValueError:
        raise ValueError(f"{line[:60]!r} is not numbers with decimal points, set apart by spaces") from None
    if not label.is_integer() or label < 0 or (classes.names and label not in classes.names):
        raise ValueError(f"there is no class {label:g}. The list of names has {len(classes.names)}, counted from 0")
    has_confidence = len(shares) == BOX_LENGTH + 1
    has_keypoints = classes.has_keypoints and len(shares) > BOX_LENGTH
    if has_confidence or has_keypoints:
        draft.repairs["boxes with a confidence or keypoints, which were left out"] += 1
        shares = shares[:BOX_LENGTH]
    if len(shares) < BOX_LENGTH or len(shares) % 2:
        raise ValueError(f"{len(shares)} numbers follow the class. A box has 4, and a polygon 2 for each vertex")
    if not all(-MARGIN <= share <= 1 + MARGIN for share in shares):
        raise ValueError("coordinates must be shares of the image, from 0 to 1, and not pixels")
    number = int(label)
    return classes.names.get(number, str(number)), shares


def _add_object(draft: Draft, name: str, shares: list[float], size: tuple[int, int]) -> None:
    pixels = [share * side for share, side in zip(shares, cycle(size), strict=False)]
    if len(pixels) == BOX_LENGTH:
        centre_x, centre_y, width, height = pixels
        box = [centre_x - width / 2, centre_y - height / 2, width, height]
        rings = []
    else:
        box = box_around(pixels)
        rings = [[round(value, DECIMALS) for value in pixels]]
    draft.add_object(name, [round(value, DECIMALS) for value in box], rings)


def _read_classes(source: Source) -> _Classes:
    """From the file that was named, or else from the nearest that lists them."""
    places = [(folder, name) for folder in (source.labels, *source.above()) for name in NAMES_FILES]
    if source.file and is_names_file(source.file):
        places.insert(0, (source.labels, source.file))
    for folder, name in places:
        if folder.exists(name):
            return _read_names_file(folder, name)
    return _Classes({})


def _read_names_file(folder: Folder, name: str) -> _Classes:
    try:
        text = folder.get(name).decode("utf-8-sig")
        if name.lower().endswith(YAML_ENDINGS):
            return _parse_yaml(text)
        return _Classes({number: line for number, line in enumerate(text.splitlines()) if line.strip()})
    except (yaml.YAMLError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{folder.uri(name)}: expected UTF-8 text that lists the classes' names ({error!r})."
        ) from None


def _parse_yaml(text: str) -> _Classes:
    document: Any = yaml.load(text, yaml.BaseLoader)  # all text, so that `no` and `007` stay names
    listed = document["names"]
    if not isinstance(listed, dict | list):
        raise TypeError("`names` is not a list")
    numbered = listed.items() if isinstance(listed, dict) else enumerate(listed)
    names = {int(number): str(name) for number, name in numbered}
    return _Classes(names, has_keypoints="kpt_shape" in document)
