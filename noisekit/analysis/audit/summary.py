"""All that an audit finds."""

from typing import Any

from noisekit.analysis.audit import sheet, statistics, words
from noisekit.analysis.audit.cost import Costing
from noisekit.analysis.audit.nearest import nearest
from noisekit.analysis.audit.pairs import Comparison
from noisekit.noise.replay import Errors


def summarise(
    comparison: Comparison, acceptance: sheet.Sheet | None, costing: Costing | None
) -> tuple[dict[str, Any], Errors]:
    """What the command prints, and the errors that `replay` draws from."""
    errors = statistics.errors_of(comparison)
    likeness = nearest(comparison)
    summary = statistics.breakdown(comparison) | {
        "nearest": likeness,
        "cost": costing(errors, likeness) if costing and errors.matched else None,
        "verdict": sheet.judge(acceptance, comparison) if acceptance else None,
    }
    summary["findings"] = words.findings(summary)
    return summary, errors
