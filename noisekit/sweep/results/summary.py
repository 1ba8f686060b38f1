"""What the commands print with `--json`, and the Python API returns."""

from typing import Any, TypedDict


class Summary(TypedDict):
    """What `noisekit run --json` prints, and `summary.json` holds."""

    name: str
    finding: str
    conclusions: list[str]  # the tolerance, and what refinement won back
    caveats: list[str]
    runs: list[dict[str, Any]]  # noise, level, seed, arm, digest, box, mask
    missing: list[dict[str, Any]]  # noise, level, seed, arm, digest, reason, exit_status
    fits: list[Any]  # of `analysis.regression.Fit`
    saturating: list[Any]  # of `analysis.saturation.Saturation`
    tolerance: list[Any]  # of `analysis.tolerance.Tolerance`
    forecast: list[dict[str, Any]]  # level, anchors, trained, box, mask
    refinement: dict[str, Any] | None  # of `analysis.refinement.Refinement`
    acceptance: dict[str, Any] | None  # of `analysis.audit.sheet.Sheet`
    paper: dict[str, Any] | None  # of `report.study.Paper`
    report: str
