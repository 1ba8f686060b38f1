"""Several sweeps on one set of charts and in one table."""

from collections.abc import Iterator, Sequence
from typing import Any

from noisekit.analysis.curve import points_of
from noisekit.analysis.finding import finding, headline_fits
from noisekit.evaluate.bootstrap import METRICS
from noisekit.evaluate.scores import KINDS
from noisekit.report import charts
from noisekit.report.charts import Chart
from noisekit.report.html import chart_files, render
from noisekit.report.sweep_results import SweepResults
from noisekit.report.tables import to_csv

TITLES = {"APs": "AP, small objects", "APm": "AP, medium objects", "APl": "AP, large objects"}


def table(studies: Sequence[SweepResults]) -> list[dict[str, Any]]:
    """A row for each sweep and kind of score. The slope is the one in the sweep's own finding."""
    rows = []
    for kind in KINDS:
        for study in studies:
            if means := study.means(kind, "AP"):
                fit: Any = headline_fits(study.results).get(kind, {})
                own = {"sweep": study.name, "kind": kind, "noise": study.noise.name, "recipe": study.recipe}
                ends = {"clean": means.get(0), "highest_level": max(means), "at_highest_level": means[max(means)]}
                rows.append(
                    own | ends | {key: fit.get(key) for key in ("slope", "slope_low", "slope_high", "method", "seeds")}
                )
    return rows


def _charts(
    studies: Sequence[SweepResults], metric: str, class_name: str | None = None, number: int = 0
) -> Iterator[Chart]:
    axes = {study.noise.axis for study in studies}
    axis = axes.pop() if len(axes) == 1 else "Level, in each noise's own unit"
    for kind in KINDS:
        series = {study.name: points_of(study.results, kind, metric, class_name) for study in studies}
        if any(series.values()):
            name, title = f"{kind}-{metric.lower()}", f"{kind.title()} {TITLES.get(metric, metric)}"
            chart = (
                Chart(f"{name}-class-{number}", f"{title}, {charts.short(class_name)}")
                if class_name
                else Chart(name, title)
            )
            # Only the headline score gets lines and bands.
            starts = {study.name: study.noise.smooth_from for study in studies}
            yield charts.against_level(
                chart, series, axis, lines_from=starts if metric == "AP" and not class_name else None
            )


def compare_files(studies: Sequence[SweepResults], warnings: list[str]) -> dict[str, bytes]:
    classes = list(dict.fromkeys(name for study in studies for name in study.classes))
    sections = {
        "overall": list(_charts(studies, "AP")),
        "parts": [chart for metric in METRICS[1:] for chart in _charts(studies, metric)],
        "classes": [
            chart
            for number, name in enumerate(classes if len(classes) > 1 else (), 1)
            for chart in _charts(studies, "AP", name, number)
        ],
    }
    rows = table(studies)
    findings = {study.name: finding(study.results, study.noise, study.recipe) for study in studies}
    return chart_files(sections.values()) | {
        "index.html": render("compare.html", rows=rows, findings=findings, warnings=warnings, charts=sections),
        "compare.csv": to_csv(list(rows[0]), (row.values() for row in rows)),
    }
