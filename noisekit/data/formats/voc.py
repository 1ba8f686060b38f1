"""Pascal VOC's XML files, as the challenge, LabelImg and Roboflow write them."""

import math
from pathlib import PurePosixPath
from xml.etree import ElementTree

from noisekit.data.coco_reading import CocoFile
from noisekit.data.formats.draft import Draft, Folder, LabelFile, Source, base_name, image_names
from noisekit.data.image_files import upright_size
from noisekit.data.records import MAX_COORDINATE
from noisekit.errors import InputError


def looks_like_labels(data: bytes) -> bool:
    return b"<annotation" in data


def read(source: Source, names: list[str]) -> CocoFile:
    draft = Draft(source.uri)
    folder = source.images()
    images_by_stem: dict[str, list[str]] = {}
    for image in image_names(folder):
        images_by_stem.setdefault(PurePosixPath(image).stem, []).append(image)
    for file in source.read_all(names):
        try:
            _add_file(draft, file, folder, _image_of(file.name, images_by_stem))
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"{file.where}: {error}. Correct or remove this file.") from None
    return draft.finish()


def _image_of(label_name: str, images_by_stem: dict[str, list[str]]) -> str | None:
    """The one image that is named like a label file, if there is just one. Those in its own folder come first."""
    path = PurePosixPath(label_name)
    same_stem = images_by_stem.get(path.stem, [])
    same_folder = [image for image in same_stem if PurePosixPath(image).parent == path.parent]
    candidates = same_folder or same_stem
    return candidates[0] if len(candidates) == 1 else None


def _add_file(draft: Draft, file: LabelFile, folder: Folder, image: str | None) -> None:
    root = ElementTree.fromstring(file.data)
    if root.tag != "annotation":
        raise ValueError(f"it starts with <{root.tag}>, and Pascal VOC with <annotation>")
    width = int(_number(root, "size/width", default="0"))
    height = int(_number(root, "size/height", default="0"))
    if width <= 0 or height <= 0:
        if not image:
            raise ValueError("it states no size for its image, which was not found either")
        width, height = upright_size(folder.get(image), folder.uri(image))
        draft.repairs["images without a stated size, measured"] += 1
    # Files get renamed in pairs after labelling, so an image of the same name outranks <filename>.
    image_name = image or base_name(_text(root, "filename")) or f"{PurePosixPath(file.name).stem}.jpg"
    draft.add_image(image_name, width, height)
    for element in root.findall("object"):
        _add_object(draft, element)


def _add_object(draft: Draft, element: ElementTree.Element) -> None:
    name = _text(element, "name")
    if not name:
        raise ValueError("an <object> has no <name>")
    box = _box(element)
    ring = [_number(coordinate, ".") for coordinate in element.findall("polygon//*") if coordinate.tag[0] in "xy"]
    rings = [ring] if ring else []
    if _text(element, "difficult").lower() in ("1", "true"):
        draft.repairs["difficult objects, which become regions to ignore"] += 1
        draft.add_object(name, box, rings, iscrowd=1, difficult=True)
    else:
        draft.add_object(name, box, rings)


def _box(element: ElementTree.Element) -> list[float]:
    x0, y0, x1, y1 = (_number(element, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
    # Coordinates count pixels from 1, and include the last one. Some tools write a 0 at the border.
    left = max(min(x0, x1) - 1, 0)
    top = max(min(y0, y1) - 1, 0)
    return [left, top, max(x0, x1) - left, max(y0, y1) - top]


def _text(element: ElementTree.Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _number(element: ElementTree.Element, path: str, default: str = "") -> float:
    text = _text(element, path) or default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if math.isnan(value) or abs(value) >= MAX_COORDINATE:
        raise ValueError(f"<{path}> is {text!r}, which is no coordinate")
    return value
