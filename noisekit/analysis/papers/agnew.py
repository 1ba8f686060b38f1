"""The figures of Agnew et al. (2023), and ours beside them.

agnew2023/ holds Tables 2-9 (fits), 10-11 (objects) and 1 (class counts) as they were printed, faults included.
The faults are listed here, and are flagged wherever a figure is shown.
"""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import msgspec

from noisekit.analysis.curve import RunScores, points_of
from noisekit.analysis.regression import SMALL_OBJECT_PIECES, Fit, pooled
from noisekit.evaluate.scores import Kind

LEVELS = {"uniform": range(11), "radial": range(6)}
SCORED_EPOCH = {"coco": 66, "cityscapes": 65}
IMAGES = {
    "coco": {"train": 19_946, "val": 5_054, "test": 1_775},
    "cityscapes": {"train": 2_400, "val": 575, "test": 500},
}
LOSSES: dict[tuple[str, str], dict[Kind, float]] = {  # the abstract's: AP lost at the highest level
    ("coco", "uniform"): {"box": 0.185, "mask": 0.208},
    ("coco", "radial"): {"box": 0.118, "mask": 0.064},
    ("cityscapes", "uniform"): {"box": 0.147, "mask": 0.142},
    ("cityscapes", "radial"): {"box": 0.101, "mask": 0.033},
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


class PublishedFit(msgspec.Struct, frozen=True):
    """As printed. Only a `Fault` takes an interval away."""

    constant: float
    constant_low: float | None
    constant_high: float | None
    slope: float
    slope_low: float | None
    slope_high: float | None
    adjusted_r2: float


class _PublishedScore(msgspec.Struct, frozen=True):
    """What a published fit is a fit of."""

    table: int
    kind: Kind
    metric: str
    class_name: str  # empty for all classes


class Loss(msgspec.Struct, frozen=True):
    """AP lost between clean labels and the paper's highest level."""

    level: int
    ours: float | None
    published: float


class FitComparison(msgspec.Struct, frozen=True):
    """An overlap is None where either side has no interval to trust."""

    table: int
    kind: Kind
    metric: str
    class_name: str | None
    published: PublishedFit
    ours: Fit | None
    constant_overlaps: bool | None
    slope_overlaps: bool | None
    fault: str | None


def table(name: str) -> list[dict[str, str]]:
    with (Path(__file__).with_name("agnew2023") / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def compare(results: Sequence[RunScores], dataset: str, noise: str) -> list[FitComparison]:
    """Each published fit, and our pooled fit of the same score on the same range of levels."""
    rows = [row for row in table("fits") if row["dataset"] == dataset and row["noise"] == noise]
    return [_compare_fit(results, noise, row) for row in rows]


def _compare_fit(results: Sequence[RunScores], noise: str, row: Mapping[str, str]) -> FitComparison:
    score = msgspec.convert(row, _PublishedScore, strict=False)
    printed = PublishedFit(**{field: float(row[field]) for field in PublishedFit.__struct_fields__})
    class_name = score.class_name or None
    fault = _fault(score, noise)

    low, high = SMALL_OBJECT_PIECES.get(score.metric, (0, fault.to_level or LEVELS[noise][-1]))
    whole_metric = "APs" if score.metric in SMALL_OBJECT_PIECES else score.metric
    points = points_of(results, score.kind, whole_metric, class_name)
    line = pooled([point for point in points if low <= point.level <= high])
    ours = line.fit(score.kind, score.metric, class_name) if line else None

    theirs = msgspec.structs.replace(printed, **(fault.corrected or {}))
    constant_overlaps = None
    slope_overlaps = None
    if ours:
        constant_overlaps = _overlap(ours.constant_low, ours.constant_high, theirs.constant_low, theirs.constant_high)
        slope_overlaps = _overlap(ours.slope_low, ours.slope_high, theirs.slope_low, theirs.slope_high)
    return FitComparison(
        table=score.table,
        kind=score.kind,
        metric=score.metric,
        class_name=class_name,
        published=printed,
        ours=ours,
        constant_overlaps=constant_overlaps,
        slope_overlaps=slope_overlaps,
        fault=fault.note or None,
    )


def _fault(score: _PublishedScore, noise: str) -> Fault:
    of_row = FAULTS.get((score.table, noise, score.class_name or score.metric))
    of_table = FAULTS.get((score.table, noise, "*"))
    return of_row or of_table or Fault("")


def _overlap(low: float | None, high: float | None, other_low: float | None, other_high: float | None) -> bool | None:
    if low is None or high is None or other_low is None or other_high is None:
        return None
    return max(low, other_low) <= min(high, other_high)


def losses(results: Sequence[RunScores], dataset: str, noise: str) -> dict[Kind, Loss]:
    """Ours is over the seeds that have both clean labels and the paper's highest level."""
    highest = LEVELS[noise][-1]
    by_kind = {}
    for kind, published in LOSSES[dataset, noise].items():
        points = points_of(results, kind, "AP")
        clean = {point.seed: point.value for point in points if point.level == 0}
        noisiest = {point.seed: point.value for point in points if point.level == highest}
        lost = [ap - noisiest[seed] for seed, ap in clean.items() if seed in noisiest]
        by_kind[kind] = Loss(highest, fmean(lost) if lost else None, published)
    return by_kind
