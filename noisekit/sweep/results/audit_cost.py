"""What an audit's errors cost, by a finished sweep's clean models and its curve."""

from noisekit.analysis.audit import cost
from noisekit.analysis.audit.nearest import Nearest
from noisekit.errors import InputError
from noisekit.noise.replay import Errors, Replay
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan
from noisekit.sweep.results import forecasting
from noisekit.sweep.results.aggregate import collect


def by_sweep(store: Store, plan: Plan) -> cost.Costing:
    collected = collect(store, plan)
    scorer = collected.scorer
    clean_runs = [run for run in collected.noisy if run.level == 0]
    if not clean_runs:
        raise InputError(f"The sweep {plan.name} has no finished run at level 0. Run it first.")
    noise = plan.noise_at(0)

    def costing(errors: Errors, nearest: Nearest) -> cost.Cost:
        clean_models = map(scorer.detections, clean_runs)
        of_bias = cost.cost_of_bias(scorer.test.labels, clean_models, errors)
        # By the tables alone, since a sweep may replay this audit from a file that has no classes.
        replayed = noise.errors if isinstance(noise, Replay) else Errors()
        is_replay = replayed.matched == errors.matched and replayed.fates == errors.fates
        curves = forecasting.forecast_curves(scorer, collected.noisy) if plan.forecast_levels else []
        forecasts = [result for curve in curves for result in curve.results]
        return cost.with_sweep(of_bias, collected.study.results, forecasts, noise, nearest, is_replay)

    return costing
