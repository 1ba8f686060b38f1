"""A sweep's scores and fits as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

from noisekit.analysis.regression import Fit
from noisekit.data.annotations import SIZES
from noisekit.evaluate.scores import KINDS
from noisekit.report.study import Study


def to_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(_cell, row) for row in rows)])
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    """A spreadsheet would run a class named `=1+1` as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def csv_files(study: Study) -> dict[str, bytes]:
    scores = []
    for level, seed, by_kind in study.results:
        for kind in KINDS:
            table: dict[str, Any] = dict(by_kind[kind] or {})
            per_iou, per_class = table.pop("per_iou", {}), table.pop("per_class", {})
            values = [(metric, None, value) for metric, value in table.items()]
            values += [(f"AP@{iou}", None, value) for iou, value in per_iou.items()]
            values += [("AP", name, value) for name, value in per_class.items()]
            scores += [(study.noise, level, seed, kind, *value) for value in values]
    objects = [
        (split, name, sum(counts), *counts)
        for split, by_class in study.size_counts.items()
        for name, counts in by_class.items()
    ]
    return {
        "scores.csv": to_csv(("noise", "level", "seed", "kind", "metric", "class_name", "value"), scores),
        "fits.csv": to_csv(list(Fit.__annotations__), (fit.values() for fit in study.fits)),
        "objects.csv": to_csv(("split", "class_name", "objects", *SIZES), objects),
    }
