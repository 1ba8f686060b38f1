"""A sweep's forecasts, from its clean runs' predictions."""

from collections.abc import Mapping, Sequence

import msgspec

from noisekit.analysis import forecast
from noisekit.analysis.audit.acceptance import sensitivity
from noisekit.analysis.audit.acceptance.sheet import Allowance
from noisekit.analysis.curve import RunScores
from noisekit.analysis.forecast import ForecastCurve, anchored, mean_scores
from noisekit.evaluate import bootstrap
from noisekit.noise import Noise
from noisekit.sweep.plan import Plan, Run, require_compatible
from noisekit.sweep.results.scoring import Scorer
from noisekit.sweep.results.summary import ForecastRow
from noisekit.sweep.run_folder import RunFolder


class _Allowances(msgspec.Struct):
    allowances: list[Allowance]


def forecast_curves(scorer: Scorer, results: Mapping[Run, RunScores]) -> list[ForecastCurve]:
    """With levels to forecast, one from all levels that have results. Else those that fewer runs would have given."""
    if not results:
        return []
    plan = scorer.plan
    noise = plan.noise_at(0)
    trained_levels = sorted({run.level for run in results})
    anchor_choices = [trained_levels] if plan.forecast_levels else _fewer_anchors(noise, trained_levels)
    curves = [ForecastCurve(anchors, []) for anchors in anchor_choices]
    reachable = [level for level in plan.forecast_levels if noise.systematic or level < trained_levels[-1]]
    noises = {level: plan.noise_at(level) for level in sorted(trained_levels + reachable)}

    widening = bootstrap.widening(scorer.test.labels)
    clean_runs = [run for run in results if run.level == 0]
    for clean in clean_runs:
        trained = {run.level: result for run, result in results.items() if run.seed == clean.seed}
        anchored_curves = [curve for curve in curves if set(curve.anchors) <= set(trained)]
        if not anchored_curves:
            continue
        unaided = scorer.unaided(clean, noises, resampled=bool(plan.forecast_levels))
        unaided = {level: result.widened(widening) for level, result in unaided.items()}
        for curve in anchored_curves:
            curve.forecasts.extend(anchored(noise, unaided, {level: trained[level] for level in curve.anchors}))
    return [curve for curve in curves if curve.forecasts]


def _fewer_anchors(noise: Noise, levels: Sequence[float]) -> list[list[float]]:
    """The clean run alone, where that can do, and with the highest level. Each must leave a level to forecast."""
    choices = []
    if noise.systematic:
        choices.append([0.0])
    choices.append([0.0, levels[-1]])
    return [anchors for anchors in choices if len(anchors) < len(levels)]


def rows(plan: Plan, curves: Sequence[ForecastCurve]) -> list[ForecastRow]:
    table = []
    for curve in curves:
        results = curve.results
        for level in sorted({result.level for result in results}):
            scores = mean_scores([result for result in results if result.level == level])
            table.append(ForecastRow(level, curve.anchors, level in plan.levels, **scores))
    return table


def allowances(scorer: Scorer, clean: Run) -> list[Allowance]:
    """What a clean run's model can bear, whatever the sweep's own noise. It is kept beside the run's scores."""
    plan = scorer.plan

    def work_out() -> _Allowances:
        require_compatible(plan, trains=False)
        return _Allowances(sensitivity.allowances_for(scorer.test.labels, scorer.detections(clean), plan.keep))

    folder = RunFolder(scorer.dataset.store, plan, clean)
    name = f"forecast/allowances-{sensitivity.VERSION}-{forecast.VERSION}-{plan.keep!r}"
    return folder.kept(folder.scores(name), _Allowances, work_out).allowances
