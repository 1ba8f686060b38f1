"""How the verbs read their input and write their pages."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from noisekit.errors import InputError

if TYPE_CHECKING:
    from noisekit.data.coco import CocoFile
    from noisekit.data.formats import Format

log = logging.getLogger("noisekit")


def write_page(files: dict[str, bytes], folder: str | Path, inputs: Iterable[Path] = ()) -> str:
    from noisekit.files import writing_output

    for name, content in files.items():
        with writing_output(Path(folder, name.removeprefix("report/")), *inputs) as file:
            file.write(content)
    return str(Path(folder, "index.html").absolute())


def noise_options(noise: str, audit: str | Path | None, annotators: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    from noisekit.noise.replay import read_errors

    if audit and noise != "replay":
        raise InputError("Only replay noise takes an audit.")
    options = {"errors": audit and read_errors(Path(audit)), "annotators": list(annotators)}
    return {name: value for name, value in options.items() if value}


def own_folder(name: str, content: bytes) -> str:
    """One that no other result would be written to."""
    from noisekit.files import sha256

    return f"noisekit-reports/{name}-{sha256(content)[:8]}"


def read_truth(path: str | Path) -> CocoFile:
    file = read(path)
    if file.labels.crowd.all():
        raise InputError(f"{path}: there are no objects to score against.")
    return file


def read(path: str | Path, images: str | Path | None = None, format: Format | None = None) -> CocoFile:
    from noisekit.sources import read_labels

    file = read_labels(path, images, format)
    for what, count in file.repairs.items():
        log.warning("%s: %s: %d", path, what, count)
    return file
