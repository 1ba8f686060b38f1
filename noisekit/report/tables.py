"""A sweep's scores and fits as CSV."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import msgspec

from noisekit.analysis.curve import RunScores
from noisekit.analysis.regression import Fit
from noisekit.analysis.tolerance import Tolerance
from noisekit.data.annotations import SIZES
from noisekit.evaluate.scores import KINDS, KindScores
from noisekit.report.sweep_results import SweepResults

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def structs_csv(shape: type[msgspec.Struct], rows: Iterable[msgspec.Struct]) -> bytes:
    return to_csv(shape.__struct_fields__, map(msgspec.structs.astuple, rows))


def _cell(value: Any) -> Any:
    """A spreadsheet would run a class named `=1+1` as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def scores_csv(noise: str, arms: Mapping[str, Iterable[RunScores]]) -> bytes:
    rows = []
    for arm, results in arms.items():
        for result, kind in product(results, KINDS):
            if scores := result.scores[kind]:
                rows += [(noise, result.level, result.seed, arm, kind, *score) for score in _flattened(scores)]
    return to_csv(("noise", "level", "seed", "arm", "kind", "metric", "class_name", "value"), rows)


def _flattened(scores: KindScores) -> Iterator[tuple[str, str | None, object]]:
    """Each score's metric, class and value."""
    for metric, value in scores.items():
        if metric not in ("per_iou", "per_class"):
            yield metric, None, value
    for iou, value in scores.get("per_iou", {}).items():
        yield f"AP@{iou}", None, value
    for class_name, value in scores.get("per_class", {}).items():
        yield "AP", class_name, value


def csv_files(sweep: SweepResults) -> dict[str, bytes]:
    """Forecasts have a file of their own, so that nobody fits them as measured by mistake."""
    objects = [
        (split, name, sum(counts), *counts)
        for split, by_class in sweep.size_counts.items()
        for name, counts in by_class.items()
    ]
    files = {"scores.csv": scores_csv(sweep.noise.name, {"noisy": sweep.results, "refined": sweep.refined})}
    if sweep.forecasts:
        files["forecast.csv"] = scores_csv(sweep.noise.name, {"forecast": sweep.forecasts})
    files["tolerance.csv"] = structs_csv(Tolerance, sweep.tolerances)
    files["fits.csv"] = structs_csv(Fit, sweep.fits)
    files["objects.csv"] = to_csv(("split", "class_name", "objects", *SIZES), objects)
    return files
