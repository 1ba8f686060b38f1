"""Readers for other formats. Each gives a COCO document, so that all are checked and repaired in one place."""

from collections.abc import Callable
from pathlib import PurePosixPath

from noisekit.data import Format
from noisekit.data.coco import CocoFile, parse_coco
from noisekit.data.formats import cityscapes, labelme, voc, yolo
from noisekit.data.formats.draft import Draft, Source
from noisekit.errors import InputError

READERS: dict[str, Callable[[Source, list[str]], Draft]] = {
    "cityscapes": cityscapes.read,
    "voc": voc.read,
    "yolo": yolo.read,
    "labelme": labelme.read,
}
_ENDINGS = {"cityscapes": "_polygons.json", "voc": ".xml", "yolo": ".txt", "labelme": ".json", "coco": ".json"}


def read_annotations(source: Source, chosen: Format | None = None) -> CocoFile:
    """One file, or all the label files under a folder. The files tell their format, unless `chosen` does."""
    if source.file and not source.file.lower().endswith((".xml", ".txt", ".yaml", ".yml")):
        data = source.read(source.file)
        found = chosen or _json_format(data)
        if found == "coco":
            return parse_coco(data, source.uri)
        return READERS[found](source, [source.file]).finish()
    names = source.names() if not source.file or yolo.is_names_file(source.file) else [source.file]
    by_format = _by_format(names)
    # What a command wrote into a folder of annotations must not change how that folder is read.
    originals = _by_format([name for name in names if not source.is_output(name)])
    if originals != by_format and (chosen in originals if chosen else _formats_held(source, originals)):
        by_format = originals
    found = chosen or ("yolo" if source.file and yolo.is_names_file(source.file) else _folder_format(source, by_format))
    if found not in by_format:
        raise InputError(f"{source.uri}: there are no *{_ENDINGS[found]} files here to read as {found}.")
    if found != "coco":
        return READERS[found](source, by_format[found]).finish()
    if len(files := by_format["coco"]) > 1:
        raise InputError(f"{source.uri} holds several JSON files, such as {files[0]} and {files[1]}. Name one.")
    return parse_coco(source.read(files[0]), source.labels.uri(files[0]))


def _json_format(data: bytes) -> Format:
    if b'"annotations"' in data and b'"images"' in data:
        return "coco"
    return "labelme" if b'"shapes"' in data else "cityscapes" if b'"imgWidth"' in data else "coco"


def _by_format(names: list[str]) -> dict[str, list[str]]:
    """The files that each format might be in, by their endings."""
    return {
        name: own
        for name, ending in _ENDINGS.items()
        if (own := [file for file in names if file.lower().endswith(ending) and not yolo.is_names_file(file)])
    }


def _formats_held(source: Source, by_format: dict[str, list[str]]) -> set[Format]:
    """Datasets come with a README.txt or a stray JSON file, so a format counts only if its files look right."""
    found: set[Format] = set()
    if "cityscapes" in by_format:
        return {"cityscapes"}
    if any(b"<annotation" in source.read(name) for name in by_format.get("voc", ())[:3]):
        found.add("voc")
    for data in map(source.read, by_format.get("coco", ())[:3]):
        if (kind := _json_format(data)) == "labelme" or b'"annotations"' in data:
            found.add(kind)
    labels = [name for name in by_format.get("yolo", ()) if not PurePosixPath(name).name.lower().startswith("readme")]
    if any(yolo.looks_like_labels(source.read(name)) for name in labels[:: len(labels) // 50 + 1]):
        found.add("yolo")
    return found


def _folder_format(source: Source, by_format: dict[str, list[str]]) -> Format:
    found = _formats_held(source, by_format)
    if not found:
        raise InputError(f"{source.uri}: found no COCO, Cityscapes, Pascal VOC, YOLO or LabelMe annotations here.")
    if len(found) > 1:
        raise InputError(f"{source.uri} holds {' and '.join(sorted(found))} files. Say which to read, with `format`.")
    return found.pop()
