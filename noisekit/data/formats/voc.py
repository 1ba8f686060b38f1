"""Pascal VOC's XML files, as the challenge, LabelImg and Roboflow write them."""

import math
from pathlib import PurePosixPath
from xml.etree import ElementTree

from noisekit.data.formats.draft import Draft, Source, base_name, visible
from noisekit.data.image_files import SUFFIXES, upright_size
from noisekit.errors import InputError


def read(source: Source, names: list[str]) -> Draft:
    draft, folder = Draft(source.uri), source.images()
    by_stem: dict[str, list[str]] = {}
    for file in visible(folder.list()):
        if file.lower().endswith(SUFFIXES):
            by_stem.setdefault(PurePosixPath(file).stem, []).append(file)
    for name, where, data in source.read_all(names):
        try:
            root = ElementTree.fromstring(data)
            if root.tag != "annotation":
                raise ValueError(f"it starts with <{root.tag}>, and Pascal VOC with <annotation>")
            # Files get renamed in pairs after labelling, so an image of the same name outranks <filename>.
            twins = by_stem.get(PurePosixPath(name).stem, [])
            beside = [file for file in twins if PurePosixPath(file).parent == PurePosixPath(name).parent]
            stated = base_name((root.findtext("filename") or "").strip()) or f"{PurePosixPath(name).stem}.jpg"
            found = (beside or twins)[0] if len(beside or twins) == 1 else None
            size = [int(_number(root, f"size/{side}", "0")) for side in ("width", "height")]
            if min(size) <= 0:
                if not found:
                    raise ValueError("it states no size for its image, which was not found either")
                size = list(upright_size(folder.get(found), folder.uri(found)))
                draft.repairs["images without a stated size, measured"] += 1
            draft.add_image(found or stated, *size)
            for element in root.findall("object"):
                _add_object(draft, element)
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"{where}: {error}. Correct or remove this file.") from None
    return draft


def _number(element: ElementTree.Element, path: str, default: str = "") -> float:
    text = (element.findtext(path) or "").strip() or default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e9:
        raise ValueError(f"<{path}> is {text!r}, which is no coordinate")
    return value


def _add_object(draft: Draft, element: ElementTree.Element) -> None:
    if not (name := (element.findtext("name") or "").strip()):
        raise ValueError("an <object> has no <name>")
    x0, y0, x1, y1 = (_number(element, f"bndbox/{edge}") for edge in ("xmin", "ymin", "xmax", "ymax"))
    # Coordinates count pixels from 1, and include the last one. Some tools write a 0 at the border.
    left, top = max(min(x0, x1) - 1, 0), max(min(y0, y1) - 1, 0)
    box = [left, top, max(x0, x1) - left, max(y0, y1) - top]
    ring = [_number(point, ".") for point in element.findall("polygon//*") if point.tag[0] in "xy"]
    if (element.findtext("difficult") or "").strip().lower() in ("1", "true"):
        draft.repairs["difficult objects, which become regions to ignore"] += 1
        draft.add_object(name, box, ring and [ring], iscrowd=1, difficult=True)
    else:
        draft.add_object(name, box, ring and [ring])
