"""How the verbs read labels and noises, and what they give back."""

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


def read_truth(path: Location, results: Location | None = None) -> CocoFile:
    """Labels to score against. With `results`, only the classes and images that those answer for."""
    from noisekit.evaluate.caps import COCO_CAP, detection_cap

    file = read_labels(path)
    if file.labels.crowd.all():
        raise InputError(f"{path}: there are no objects to score against.")
    if results:
        file = _covered_part(file, results)
    cap = detection_cap(file.labels)
    if file.labels.is_federated:
        log.warning("%s has LVIS's fields, so it is scored by LVIS's rules, with %d detections an image.", path, cap)
    elif cap > COCO_CAP:
        log.warning("%s has dense images, so %d detections a class and image are scored, not COCO's 100.", path, cap)
    return file


def _covered_part(whole: CocoFile, results: Location) -> CocoFile:
    from noisekit.data.checks import listed_classes
    from noisekit.data.detections import covered_by

    part = covered_by(Path(results), whole)
    if part.labels.crowd.all():
        raise InputError(f"{whole.name} has no objects of the classes and images that {results} lists.")
    if len(part.labels.images) < len(whole.labels.images):
        counts = len(part.labels.images), len(whole.labels.images)
        log.warning("%s covers %d of the %d images. Only those are scored.", results, *counts)
    if left_out := [name for name in whole.labels.with_used_classes().classes if name not in part.labels.classes]:
        log.warning("%s does not list these classes, so they are not scored: %s.", results, listed_classes(left_out))
    return part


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
