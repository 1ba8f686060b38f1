"""The file formats that labels are read from, and how to tell them apart.

To add a format, write a module whose `read` fills a `draft.Draft`, give it a row in READERS, and add its name to
`data.Format`. A draft is a COCO document, so all formats are checked and repaired in one place.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from noisekit.data import Format
from noisekit.data.coco_reading import CocoFile, parse_coco
from noisekit.data.formats import cityscapes, json_files, labelme, voc, yolo
from noisekit.data.formats.draft import Source
from noisekit.errors import InputError

FilesByFormat = dict[Format, list[str]]


def _first_few(names: list[str]) -> list[str]:
    return names[:3]


@dataclass(frozen=True)
class Reader:
    title: str  # for messages
    ending: str  # of its files' names, in lower case
    read: Callable[[Source, list[str]], CocoFile]  # is given the files that have the ending
    recognises: Callable[[bytes], bool]  # whether a file is in this format
    sample: Callable[[list[str]], list[str]] = _first_few  # which of a folder's files are shown to `recognises`
    prevails: bool = False  # over other formats' files in the same folder


READERS: dict[Format, Reader] = {
    "coco": Reader("COCO", ".json", json_files.read_coco, json_files.is_coco),
    "cityscapes": Reader("Cityscapes", "_polygons.json", cityscapes.read, json_files.may_be_cityscapes, prevails=True),
    "voc": Reader("Pascal VOC", ".xml", voc.read, voc.looks_like_labels),
    "yolo": Reader("YOLO", ".txt", yolo.read, yolo.looks_like_labels, yolo.sample),
    "labelme": Reader("LabelMe", ".json", labelme.read, json_files.is_labelme),
}


def read_annotations(source: Source, chosen: Format | None = None) -> CocoFile:
    """One file, or all the label files under a folder. The files tell their format, unless `chosen` does."""
    if not source.file:
        return _read_files(source, source.names(), chosen)
    if _is_taken_for_json(source.file):
        return _read_json_file(source, source.file, chosen)
    if yolo.is_names_file(source.file):  # it stands for its folder
        return _read_files(source, source.names(), chosen, default="yolo")
    return _read_files(source, [source.file], chosen)


def _is_taken_for_json(name: str) -> bool:
    """Any file is, unless its ending is another format's."""
    other_endings = [reader.ending for reader in READERS.values() if not reader.ending.endswith(".json")]
    return not name.lower().endswith((*other_endings, *yolo.YAML_ENDINGS))


def _read_json_file(source: Source, name: str, chosen: Format | None) -> CocoFile:
    data = source.read(name)
    label_format = chosen or json_files.format_of(data)
    if label_format == "coco":  # it may be large, so it is not read a second time
        return parse_coco(data, source.uri)
    return READERS[label_format].read(source, [name])


def _read_files(source: Source, names: list[str], chosen: Format | None, default: Format | None = None) -> CocoFile:
    files = _input_files(source, names, chosen)
    label_format = chosen or default or _only_format(source, files)
    reader = READERS[label_format]
    if label_format not in files:
        raise InputError(f"{source.uri}: there are no *{reader.ending} files here to read as {label_format}.")
    return reader.read(source, files[label_format])


def _input_files(source: Source, names: list[str], chosen: Format | None) -> FilesByFormat:
    """What a command wrote into a folder of annotations must not change how that folder is read.

    So noisekit's outputs count only where there are no other labels.
    """
    all_files = _by_ending(names)
    originals = _by_ending([name for name in names if not source.is_output(name)])
    if originals == all_files:
        return all_files
    originals_hold_labels = chosen in originals if chosen else bool(_formats_held(source, originals))
    return originals if originals_hold_labels else all_files


def _by_ending(names: list[str]) -> FilesByFormat:
    """The files that each format might be in, for the formats that have some."""
    files: FilesByFormat = {}
    for label_format, reader in READERS.items():
        matching = [name for name in names if name.lower().endswith(reader.ending) and not yolo.is_names_file(name)]
        if matching:
            files[label_format] = matching
    return files


def _formats_held(source: Source, files: FilesByFormat) -> set[Format]:
    """Datasets come with a README.txt or a stray JSON file, so a format counts only if its files look right."""
    read = cache(source.read)  # formats may share an ending
    held: set[Format] = set()
    for label_format, names in files.items():
        reader = READERS[label_format]
        if any(reader.recognises(read(name)) for name in reader.sample(names)):
            held.add(label_format)
    prevailing = {label_format for label_format in held if READERS[label_format].prevails}
    return prevailing or held


def _only_format(source: Source, files: FilesByFormat) -> Format:
    held = _formats_held(source, files)
    if not held:
        *titles, last_title = (reader.title for reader in READERS.values())
        raise InputError(f"{source.uri}: found no {', '.join(titles)} or {last_title} annotations here.")
    if len(held) > 1:
        raise InputError(f"{source.uri} holds {' and '.join(sorted(held))} files. Say which to read, with `format`.")
    return held.pop()
