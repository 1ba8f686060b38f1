"""Forecasts beside full sweeps of three seeds, on photographs. About 90 CPU minutes with native bf16.

Runs are kept, and taken from, $NOISEKIT_STORE if that is set.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.measure import DATA, Row, at_most, example
from noisekit import api

LEVELS = {
    "strawberries": {"uniform": "0,2,4,6,10", "radial": "0,1,3,5", "relative": "0,0.2,0.35,0.5"},
    "coco-person": {"uniform": "0,5,10", "radial": "0,2,5", "relative": "0,0.3,0.5"},
}


def run(folder: Path) -> Iterator[Row]:
    if lacking := [name for name in LEVELS if not (DATA / name).is_dir()]:
        yield Row("forecast beside trained", f"not measured: no {DATA / lacking[0]}")
        return
    store = os.environ.get("NOISEKIT_STORE") or folder
    # By the number of trained levels that the forecast is from.
    relative_errors: dict[int, list[float]] = defaultdict(list)
    other_errors: dict[int, list[float]] = defaultdict(list)
    for name, noises in LEVELS.items():
        for noise, levels in noises.items():
            sweep, changes = example(name)
            changes += [f"name={name}-{noise}", f"noise={noise}", f"levels={levels}"]
            summary = api.run(sweep, store=store, overrides=changes)
            pooled = relative_errors if noise == "relative" else other_errors
            for anchors, errors in sorted(_errors_by_anchors(summary["forecast"], summary["runs"]).items()):
                pooled[anchors] += errors
                work = f"{name}, {noise}, from {anchors} trained level(s)"
                yield Row(work, f"{fmean(errors):8.3f} mean error, {max(errors):.3f} at worst, of {len(errors)} scores")
    yield at_most("uniform and radial, from the clean run", fmean(other_errors[1]), 0.015)
    yield at_most("uniform and radial, with one anchor", fmean(other_errors[2]), 0.010)
    yield at_most("relative, with one anchor", fmean(relative_errors[2]), 0.02)


def _errors_by_anchors(forecasts: list[Any], runs: list[Any]) -> dict[int, list[float]]:
    """How far each forecast AP is from the mean of its level's runs. Both are rows of a sweep's summary."""
    errors = defaultdict(list)
    for forecast in forecasts:
        level_runs = [run for run in runs if run["level"] == forecast["level"]]
        for kind in ("box", "mask"):
            trained_ap = fmean(run[kind]["AP"] for run in level_runs)
            errors[len(forecast["anchors"])].append(abs(forecast[kind]["AP"] - trained_ap))
    return errors
