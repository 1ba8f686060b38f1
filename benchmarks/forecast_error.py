"""Forecasts beside full sweeps of three seeds, on photographs. About 90 CPU minutes with native bf16.

Runs are kept, and taken from, $NOISEKIT_STORE if that is set.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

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
    errors: dict[tuple[bool, int], list[float]] = {}
    for name, noises in LEVELS.items():
        for noise, levels in noises.items():
            sweep, changes = example(name)
            changes += [f"name={name}-{noise}", f"noise={noise}", f"levels={levels}"]
            summary = api.run(sweep, store=os.environ.get("NOISEKIT_STORE") or folder, overrides=changes)
            for anchors in sorted({len(row["anchors"]) for row in summary["forecast"]}):
                own = [
                    abs(
                        row[kind]["AP"]
                        - fmean(run[kind]["AP"] for run in summary["runs"] if run["level"] == row["level"])
                    )
                    for row in summary["forecast"]
                    for kind in ("box", "mask")
                    if len(row["anchors"]) == anchors
                ]
                errors.setdefault((noise == "relative", anchors), []).extend(own)
                work = f"{name}, {noise}, from {anchors} trained level(s)"
                yield Row(work, f"{fmean(own):8.3f} mean error, {max(own):.3f} at worst, of {len(own)} scores")
    yield at_most("uniform and radial, from the clean run", fmean(errors[False, 1]), 0.015)
    yield at_most("uniform and radial, with one anchor", fmean(errors[False, 2]), 0.010)
    yield at_most("relative, with one anchor", fmean(errors[True, 2]), 0.02)
