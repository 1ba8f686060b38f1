"""What the commands print with `--json`, and the Python API returns."""

from typing import TYPE_CHECKING

import msgspec

from noisekit.evaluate.scores import ScoreColumns

if TYPE_CHECKING:  # their libraries take seconds to load, and the runs should start first
    from noisekit.analysis.audit.acceptance.sheet import Sheet
    from noisekit.analysis.refinement import Refinement
    from noisekit.analysis.regression import Fit
    from noisekit.analysis.saturation import Saturation
    from noisekit.analysis.tolerance import Tolerance
    from noisekit.report.sweep_results import Paper
    from noisekit.sweep.plan import Arm


class RunRow(ScoreColumns):
    digest: str
    noise: str
    level: float
    seed: int
    arm: Arm


class MissingRow(msgspec.Struct):
    digest: str
    noise: str
    level: float
    seed: int
    arm: Arm
    reason: str
    exit_status: int


class ForecastRow(ScoreColumns):
    """Means over seeds."""

    level: float
    anchors: list[float]
    trained: bool  # whether the sweep also has runs at this level


class Summary(msgspec.Struct):
    """What `noisekit run --json` prints, and `summary.json` holds."""

    name: str
    finding: str
    conclusions: list[str]  # the tolerance, and what refinement won back
    caveats: list[str]
    runs: list[RunRow]
    missing: list[MissingRow]
    fits: list[Fit]
    saturating: list[Saturation]
    tolerance: list[Tolerance]
    forecast: list[ForecastRow]
    refinement: Refinement | None
    acceptance: Sheet | None
    paper: Paper | None
    report: str
