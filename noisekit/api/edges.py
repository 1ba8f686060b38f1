"""How the verbs read labels and noises, and what they give back."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from noisekit.api.options import Json, Location
from noisekit.data import Format
from noisekit.errors import InputError

if TYPE_CHECKING:
    from noisekit.data.coco import CocoFile
    from noisekit.noise import Noise

log = logging.getLogger("noisekit")


def read_labels(path: Location, images: Location | None = None, format: Format | None = None) -> CocoFile:
    from noisekit.storage import sources

    file = sources.read_labels(path, images, format)
    for what, count in file.repairs.items():
        log.warning("%s: %s: %d", path, what, count)
    return file


def read_truth(path: Location) -> CocoFile:
    file = read_labels(path)
    if file.labels.crowd.all():
        raise InputError(f"{path}: there are no objects to score against.")
    return file


def read_noise(name: str, level: float, audit: Location | None, annotators: Iterable[Mapping[str, Any]]) -> Noise:
    from noisekit.noise import make_noise
    from noisekit.noise.replay import read_errors

    options: dict[str, Any] = {}
    if audit:
        if name != "replay":
            raise InputError("Only replay noise takes an audit.")
        options["errors"] = read_errors(Path(audit))
    if annotators := list(annotators):
        options["annotators"] = annotators
    return make_noise(name, level, options)


def as_json(result: object, **more: Any) -> Json:
    """A verb's typed result as the plain data that its command prints."""
    import msgspec

    return msgspec.to_builtins(result) | more
