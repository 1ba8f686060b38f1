"""A sweep's forecasts, from its clean runs' predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

from noisekit.analysis.curve import RunScores
from noisekit.analysis.forecast import ForecastCurve, anchored, mean_scores
from noisekit.analysis.tolerance import Tolerance, tolerances
from noisekit.noise.uniform import Uniform
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.results.scoring import Scorer

BIAS_LEVELS = (0, 1, 2, 4, 8, 16)  # px


def forecast_curves(scorer: Scorer, results: Mapping[Run, RunScores]) -> list[ForecastCurve]:
    """With levels to forecast, one from all levels that have results. Else those that fewer runs would have given."""
    plan, noise = scorer.plan, scorer.plan.noise_at(0)
    levels = sorted({run.level for run in results})
    if not levels:
        return []
    if plan.forecast_levels:
        choices = [levels]
        levels = sorted(levels + [level for level in plan.forecast_levels if noise.systematic or level < levels[-1]])
    else:
        choices = [
            anchors for anchors in ([0.0], [0.0, levels[-1]])[not noise.systematic :] if len(anchors) < len(levels)
        ]
    found = [ForecastCurve(anchors, []) for anchors in choices]
    for clean in (run for run in results if run.level == 0):
        trained = {run.level: result for run, result in results.items() if run.seed == clean.seed}
        if wanted := [outlook for outlook in found if set(outlook.anchors) <= set(trained)]:
            resampled = bool(plan.forecast_levels)
            unaided = {level: scorer.displaced(clean, plan.noise_at(level), resampled=resampled) for level in levels}
            for anchors, forecasts in wanted:
                forecasts += anchored(noise, unaided, {level: trained[level] for level in anchors})
    return [outlook for outlook in found if outlook.forecasts]


def rows(plan: Plan, found: Sequence[ForecastCurve]) -> list[dict[str, Any]]:
    """Means over seeds. `trained` tells whether the sweep also has runs at that level."""
    return [
        {"level": level, "anchors": outlook.anchors, "trained": level in plan.levels}
        | dict(mean_scores([each for each in outlook.results if each.level == level]))
        for outlook in found
        for level in sorted({each.level for each in outlook.results})
    ]


def bias_tolerances(scorer: Scorer, clean: Run) -> list[Tolerance]:
    """For uniform noise, by forecast, whatever the sweep's own noise."""
    unaided = {float(level): scorer.displaced(clean, Uniform(level), resampled=True) for level in BIAS_LEVELS}
    return tolerances(Uniform(0), [unaided[0]], anchored(Uniform(0), unaided, {0: unaided[0]}), scorer.plan.keep)
