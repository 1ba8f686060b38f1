"""All that an audit finds."""

import msgspec

from noisekit.analysis.audit import statistics, words
from noisekit.analysis.audit.acceptance.verdict import Verdict
from noisekit.analysis.audit.cost import Cost, Costing
from noisekit.analysis.audit.nearest import Nearest, nearest_noise
from noisekit.analysis.audit.pairs import Comparison
from noisekit.analysis.audit.replayed import errors_of
from noisekit.noise.replay import Errors


class Summary(statistics.Breakdown, frozen=True):
    nearest: Nearest
    cost: Cost | None
    verdict: Verdict | None
    findings: list[str]  # the first is the headline


def summarise(comparison: Comparison, verdict: Verdict | None, costing: Costing | None) -> tuple[Summary, Errors]:
    """What the command prints, and the errors that `replay` draws from."""
    errors = errors_of(comparison)
    nearest = nearest_noise(comparison)
    breakdown = statistics.breakdown(comparison)
    cost = costing(errors, nearest) if costing and errors.matched else None
    summary = Summary(
        **msgspec.structs.asdict(breakdown),
        nearest=nearest,
        cost=cost,
        verdict=verdict,
        findings=words.findings(breakdown, nearest, cost, verdict),
    )
    return summary, errors
