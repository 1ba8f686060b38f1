"""A sweep's scores and fits as CSV."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from noisekit.analysis.curve import RunScores
from noisekit.analysis.regression import Fit
from noisekit.analysis.tolerance import Tolerance
from noisekit.data.annotations import SIZES
from noisekit.evaluate.scores import KINDS
from noisekit.report.sweep_results import SweepResults


def to_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_cell, row) for row in rows)])
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    """A spreadsheet would run a class named `=1+1` as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def scores_csv(noise: str, arms: Mapping[str, Iterable[RunScores]]) -> bytes:
    rows = []
    for arm, results in arms.items():
        for result, kind in product(results, KINDS):
            table: dict[str, Any] = dict(result.scores[kind] or {})
            per_iou, per_class = table.pop("per_iou", {}), table.pop("per_class", {})
            values = [(metric, None, value) for metric, value in table.items()]
            values += [(f"AP@{iou}", None, value) for iou, value in per_iou.items()]
            values += [("AP", name, value) for name, value in per_class.items()]
            rows += [(noise, result.level, result.seed, arm, kind, *value) for value in values]
    return to_csv(("noise", "level", "seed", "arm", "kind", "metric", "class_name", "value"), rows)


def csv_files(study: SweepResults) -> dict[str, bytes]:
    """Forecasts have a file of their own, so that nobody fits them as measured by mistake."""
    objects = [
        (split, name, sum(counts), *counts)
        for split, by_class in study.size_counts.items()
        for name, counts in by_class.items()
    ]
    return {
        "scores.csv": scores_csv(study.noise.name, {"noisy": study.results, "refined": study.refined}),
        **({"forecast.csv": scores_csv(study.noise.name, {"forecast": study.forecasts})} if study.forecasts else {}),
        "tolerance.csv": to_csv(list(Tolerance.__annotations__), (each.values() for each in study.tolerances)),
        "fits.csv": to_csv(list(Fit.__annotations__), (fit.values() for fit in study.fits)),
        "objects.csv": to_csv(("split", "class_name", "objects", *SIZES), objects),
    }
