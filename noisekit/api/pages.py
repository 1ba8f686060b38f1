"""Where the verbs' pages go."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from noisekit.outputs import Outputs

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
    "forecast": (*CHARTS, "index.html", "forecast.csv", "acceptance.html", "acceptance.json"),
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


def fresh_folder(name: str, content: bytes) -> Path:
    """One that no other result would be written to."""
    from noisekit.files import sha256

    return REPORTS / f"{name}-{sha256(content)[:8]}"
