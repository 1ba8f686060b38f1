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
    from noisekit.outputs import Outputs

log = logging.getLogger("noisekit")


CHARTS = ("box-*.svg", "mask-*.svg")
# For each kind of page, patterns that match all of its files.
PAGES = {
    "report": (
        *CHARTS,
        "index.html",
        "loss.svg",
        "example-*-level-*.jpg",
        "acceptance.html",
        "acceptance.json",
        "summary.json",
        *(f"{table}.csv" for table in ("scores", "forecast", "tolerance", "fits", "objects")),
    ),
    "compare": (*CHARTS, "index.html", "compare.csv"),
    "forecast": (*CHARTS, "index.html", "forecast.csv"),
    "audit": (
        "index.html",
        "audit.json",
        "objects.csv",
        *(f"{gallery}-[0-9]*.jpg" for gallery in ("worst", "relabelled", "missing", "extra")),
    ),
    "refined": ("index.html", "moved.csv", "moved-[0-9]*.jpg"),
}
REPORTS = Path("noisekit-reports")


def check_page(outputs: Outputs, kind: str, folder: str | Path | None) -> None:
    """Without a folder, the page will get a new one under REPORTS."""
    if folder is None:
        outputs.check_folder(REPORTS / kind, ())
    else:
        outputs.check_folder(Path(folder), PAGES[kind])


def write_page(outputs: Outputs, kind: str, folder: str | Path, files: dict[str, bytes]) -> str:
    """Returns the page's path."""
    beside_page = {name.removeprefix("report/"): data for name, data in files.items()}
    outputs.write_folder(Path(folder), beside_page, PAGES[kind])
    return str(Path(folder, "index.html").absolute())


def noise_options(noise: str, audit: str | Path | None, annotators: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    from noisekit.noise.replay import read_errors

    if audit and noise != "replay":
        raise InputError("Only replay noise takes an audit.")
    options = {"errors": audit and read_errors(Path(audit)), "annotators": list(annotators)}
    return {name: value for name, value in options.items() if value}


def own_folder(name: str, content: bytes) -> Path:
    """One that no other result would be written to."""
    from noisekit.files import sha256

    return REPORTS / f"{name}-{sha256(content)[:8]}"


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
