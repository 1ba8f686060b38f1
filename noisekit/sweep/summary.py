"""What the commands print with `--json`, and the Python API returns."""

from typing import Any, TypedDict

from noisekit.train import Precision


class Preview(TypedDict):
    """What a sweep would do."""

    name: str
    plan: str
    precision: Precision
    images: dict[str, int]
    steps: int
    findings: list[str]
    runs: list[dict[str, Any]]  # noise, level, seed, arm, digest, needs, step


class Summary(TypedDict):
    """What `noisekit run --json` prints, and `summary.json` holds."""

    name: str
    finding: str
    caveats: list[str]
    runs: list[dict[str, Any]]  # noise, level, seed, arm, digest, box, mask
    missing: list[dict[str, Any]]  # noise, level, seed, arm, digest, reason, exit_status
    fits: list[Any]  # of `analysis.regression.Fit`
    forecast: list[dict[str, Any]]
    paper: dict[str, Any] | None  # of `report.study.Paper`
    report: str
