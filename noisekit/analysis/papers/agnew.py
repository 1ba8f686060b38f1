"""The figures of Agnew et al. (2023), and ours beside them.

agnew2023/ holds Tables 2-9 (fits), 10-11 (objects) and 1 (class counts) as they were printed, faults included.
The faults are listed here, and are flagged wherever a figure is shown.
"""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, TypedDict

from noisekit.analysis.curve import RunScores, points_of
from noisekit.analysis.regression import SMALL_OBJECT_RANGES, Fit, pooled
from noisekit.evaluate.scores import KINDS, Kind

LEVELS = {"uniform": range(11), "radial": range(6)}
SCORED_EPOCH = {"coco": 66, "cityscapes": 65}
IMAGES = {
    "coco": {"train": 19_946, "val": 5_054, "test": 1_775},
    "cityscapes": {"train": 2_400, "val": 575, "test": 500},
}
LOSSES = {  # the abstract's: AP lost at the highest level, for boxes and for masks
    ("coco", "uniform"): (0.185, 0.208),
    ("coco", "radial"): (0.118, 0.064),
    ("cityscapes", "uniform"): (0.147, 0.142),
    ("cityscapes", "radial"): (0.101, 0.033),
}


class Fault(NamedTuple):
    note: str
    corrected: Mapping[str, float | None] | None = None  # what the comparison uses in place of the printed values
    to_level: float | None = None  # the highest level that the published fit seems to cover


_NO_INTERVALS = dict.fromkeys(("constant_low", "constant_high", "slope_low", "slope_high"))
FAULTS = {  # by table, noise, and metric or class; "*" is every row
    (2, "uniform", "APs 6-10"): Fault("The lower bound −0.070 should be about −0.007.", {"slope_low": -0.007}),
    (3, "uniform", "AP"): Fault(
        "This row is probably the AP50 fit, and the overall fit is missing. Table 5's classes average to "
        "a constant of 0.278 and a slope of −0.0158.",
        _NO_INTERVALS,
    ),
    (3, "uniform", "AP50"): Fault("This row is a copy of COCO's, in Table 2.", _NO_INTERVALS),
    (4, "radial", "vase"): Fault("The slope should be about −0.029.", {"slope": -0.029}),
    (4, "radial", "traffic light"): Fault("The slope should be about −0.0416.", {"slope": -0.0416}),
    (7, "uniform", "APs 6-10"): Fault("The slope lies outside its own rounded interval."),
    (8, "uniform", "*"): Fault(
        "These slopes average −0.028 against Table 6's −0.022, and their intervals suggest a fit on levels 0-6. "
        "Ours is fitted on that range too.",
        to_level=6,
    ),
}
OBJECT_FAULTS = {
    ("coco", "val", "traffic light"): "These shares add up to 150%.",
    ("cityscapes", "train", "motorcycle"): "This count does not fit the share printed beside it.",
    ("cityscapes", "train", "bicycle"): "This count does not fit the share printed beside it.",
}


class Comparison(TypedDict):
    """An overlap is None where either side has no interval to trust."""

    table: int
    kind: Kind
    metric: str
    class_name: str | None
    published: dict[str, float]  # as printed
    ours: Fit | None
    constant_overlaps: bool | None
    slope_overlaps: bool | None
    fault: str | None


def table(name: str) -> list[dict[str, str]]:
    with (Path(__file__).with_name("agnew2023") / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _overlaps(first: Any, second: Any, name: str) -> bool | None:
    lows, highs = ([fit[f"{name}_{end}"] for fit in (first, second)] for end in ("low", "high"))
    return None if None in lows else max(lows) <= min(highs)


def compare(results: Sequence[RunScores], dataset: str, noise: str) -> list[Comparison]:
    """Each published fit, and our pooled fit of the same score on the same range of levels."""
    ranges = {f"APs {low}-{high}": (low, high) for low, high in SMALL_OBJECT_RANGES}
    comparisons = []
    for row in table("fits"):
        if (row.pop("dataset"), row.pop("noise")) != (dataset, noise):
            continue
        number, metric, class_name = int(row.pop("table")), row.pop("metric"), row.pop("class_name") or None
        kind: Kind = "box" if row.pop("kind") == "box" else "mask"
        printed = {name: float(value) for name, value in row.items()}
        fault = FAULTS.get((number, noise, class_name or metric)) or FAULTS.get((number, noise, "*")) or Fault("")
        low, high = ranges.get(metric, (0, fault.to_level or LEVELS[noise][-1]))
        points = points_of(results, kind, metric.partition(" ")[0], class_name)
        line = pooled([point for point in points if low <= point.level <= high])
        ours = line.fit(kind, metric, class_name) if line else None
        constant, slope = (
            _overlaps(ours or _NO_INTERVALS, {**printed, **(fault.corrected or {})}, name)
            for name in ("constant", "slope")
        )
        comparisons.append(
            Comparison(
                table=number,
                kind=kind,
                metric=metric,
                class_name=class_name,
                published=printed,
                ours=ours,
                constant_overlaps=constant,
                slope_overlaps=slope,
                fault=fault.note or None,
            )
        )
    return comparisons


def losses(results: Sequence[RunScores], dataset: str, noise: str) -> dict[Kind, dict[str, float | None]]:
    """AP lost between clean labels and the paper's highest level, over the seeds that have both."""
    found: dict[Kind, dict[str, float | None]] = {}
    for kind, published in zip(KINDS, LOSSES[dataset, noise], strict=True):
        values = {(level, seed): value for level, seed, value, _ in points_of(results, kind, "AP")}
        top = LEVELS[noise][-1]
        lost = [
            value - values[top, seed] for (level, seed), value in values.items() if level == 0 and (top, seed) in values
        ]
        found[kind] = {"level": top, "ours": fmean(lost) if lost else None, "published": published}
    return found
