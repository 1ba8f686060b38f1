"""YOLO's text files, with boxes or polygons, as Ultralytics and Darknet lay them out."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from typing import Any

import yaml

from noisekit.data.formats.draft import THREADS, Draft, Source, box_around, visible
from noisekit.data.image_files import SUFFIXES, upright_size
from noisekit.errors import InputError

NAMES_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "classes.names", "_darknet.labels")
SPLIT_FOLDERS = ("train", "val", "valid", "test")
MARGIN = 0.5  # of the image; a coordinate further out than this is in pixels, not shares


def is_names_file(name: str) -> bool:
    return PurePosixPath(name).name in NAMES_FILES or name.lower().endswith((".yaml", ".yml"))


def looks_like_labels(data: bytes) -> bool:
    return bool(re.match(rb"\s*\d+(\.0*)?([ \t,]+[-+.\d,eE]+){4}", data))


def _pairing(name: str) -> tuple[str, ...]:
    """A label file and its image differ in their suffix, and in lying under `labels` or `images`."""
    return tuple(part for part in PurePosixPath(name).with_suffix("").parts if part.lower() not in ("labels", "images"))


def read(source: Source, names: list[str]) -> Draft:
    draft, folder = Draft(source.uri), source.images()
    classes, has_keypoints = _classes(source)
    for name in classes.values():
        draft.add_class(name)
    images = [name for name in visible(folder.list()) if name.lower().endswith(SUFFIXES)]
    files = {_pairing(name): (where, data) for name, where, data in source.read_all(names)}
    if source.file and not is_names_file(source.file):
        images = [name for name in images if _pairing(name) in files]
    by_pairing: dict[tuple[str, ...], str] = {}
    for name in images:
        if (first := by_pairing.setdefault(_pairing(name), name)) != name:
            raise InputError(f"{folder.uri()}: {first} and {name} would share one label file. Rename one.")
    for pairing, (where, data) in files.items():
        if pairing not in by_pairing and looks_like_labels(data):
            raise InputError(
                f"{where} has no image of its name in {folder.uri()}. YOLO's coordinates are shares of "
                "an image's size, so give the folder of the images, or remove this file."
            )
    with ThreadPoolExecutor(THREADS) as pool:
        sizes = list(pool.map(lambda name: upright_size(folder.get(name), folder.uri(name)), images))
    for name, size in zip(images, sizes, strict=True):
        draft.add_image(name, *size)
        draft.repairs["images without a label file, kept as having no objects"] += _pairing(name) not in files
        where, data = files.get(_pairing(name), ("", b""))
        for number, line in enumerate(data.decode(errors="replace").splitlines(), 1):
            try:
                if line.strip():
                    _add_object(draft, line, size, classes, has_keypoints)
            except ValueError as error:
                raise InputError(f"{where}: line {number}: {error}.") from None
    if len(splits := {part for name in images for part in name.lower().split("/") if part in SPLIT_FOLDERS}) > 1:
        draft.repairs[f"images of several splits ({', '.join(sorted(splits))}), read as one set"] = len(images)
    if not classes:
        draft.repairs["classes named by their numbers, as no data.yaml or classes.txt was found"] = len(draft.classes)
    return draft


def _add_object(draft: Draft, line: str, size: tuple[int, int], classes: dict[int, str], has_keypoints: bool) -> None:
    try:
        label, *values = map(float, line.split())
    except ValueError:
        raise ValueError(f"{line[:60]!r} is not numbers with decimal points, set apart by spaces") from None
    if not label.is_integer() or label < 0 or (classes and label not in classes):
        raise ValueError(f"there is no class {label:g}. The list of names has {len(classes)}, counted from 0")
    if len(values) == 5 or (has_keypoints and len(values) > 4):
        draft.repairs["boxes with a confidence or keypoints, which were left out"] += 1
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise ValueError(f"{len(values)} numbers follow the class. A box has 4, and a polygon 2 for each vertex")
    if not all(-MARGIN <= value <= 1 + MARGIN for value in values):
        raise ValueError("coordinates must be shares of the image, from 0 to 1, and not pixels")
    name, pixels = classes.get(int(label), str(int(label))), [value * size[i % 2] for i, value in enumerate(values)]
    if len(pixels) == 4:
        x, y, width, height = pixels
        box, rings = [x - width / 2, y - height / 2, width, height], []
    else:
        box, rings = box_around(pixels), [[round(value, 3) for value in pixels]]
    draft.add_object(name, [round(value, 3) for value in box], rings)


def _classes(source: Source) -> tuple[dict[int, str], bool]:
    """Names by number, from the nearest file that lists them, and whether boxes carry keypoints."""
    named = [(source.labels, source.file)] if source.file and is_names_file(source.file) else []
    nearby = [(folder, name) for folder in (source.labels, *source.above()) for name in NAMES_FILES]
    folder, name = next(((folder, name) for folder, name in named + nearby if folder.exists(name)), (None, ""))
    if folder is None:
        return {}, False
    try:
        text = folder.get(name).decode("utf-8-sig")
        if not name.lower().endswith((".yaml", ".yml")):
            return {number: line for number, line in enumerate(text.splitlines()) if line.strip()}, False
        document: Any = yaml.load(text, yaml.BaseLoader)  # all text, so that `no` and `007` stay names
        listed = document["names"]
        if not isinstance(listed, dict | list):
            raise TypeError("`names` is not a list")
        pairs = listed.items() if isinstance(listed, dict) else enumerate(listed)
        return {int(number): str(each) for number, each in pairs}, "kpt_shape" in document
    except (yaml.YAMLError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{folder.uri(name)}: expected UTF-8 text that lists the classes' names ({error!r})."
        ) from None
