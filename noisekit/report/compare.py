"""Several sweeps on one set of charts and in one table."""

from collections.abc import Iterator, Sequence

import msgspec

from noisekit.analysis.curve import points_of
from noisekit.analysis.finding import headline_fits
from noisekit.analysis.regression import Method
from noisekit.evaluate.bootstrap import METRICS
from noisekit.evaluate.scores import KINDS, Kind
from noisekit.report import charts
from noisekit.report.charts import Chart
from noisekit.report.html import chart_files, render
from noisekit.report.sweep_results import SweepResults
from noisekit.report.tables import structs_csv

TITLES = {"APs": "AP, small objects", "APm": "AP, medium objects", "APl": "AP, large objects"}


class CompareRow(msgspec.Struct):
    """One sweep's AP of one kind. The slope is the one in the sweep's own finding, if it has one."""

    sweep: str
    kind: Kind
    noise: str
    recipe: str
    clean: float | None
    highest_level: float
    at_highest_level: float
    slope: float | None
    slope_low: float | None
    slope_high: float | None
    method: Method | None
    seeds: int | None


def compare_rows(sweeps: Sequence[SweepResults]) -> list[CompareRow]:
    return [_row(sweep, kind) for kind in KINDS for sweep in sweeps if kind in sweep.kinds]


def _row(sweep: SweepResults, kind: Kind) -> CompareRow:
    means = sweep.means(kind, "AP")
    highest_level = max(means)
    fit = headline_fits(sweep.results).get(kind)
    return CompareRow(
        sweep=sweep.name,
        kind=kind,
        noise=sweep.noise.name,
        recipe=sweep.recipe,
        clean=means.get(0),
        highest_level=highest_level,
        at_highest_level=means[highest_level],
        slope=fit.slope if fit else None,
        slope_low=fit.slope_low if fit else None,
        slope_high=fit.slope_high if fit else None,
        method=fit.method if fit else None,
        seeds=fit.seeds if fit else None,
    )


def compare_files(sweeps: Sequence[SweepResults], rows: list[CompareRow], warnings: list[str]) -> dict[str, bytes]:
    sections = {
        "overall": list(_charts(sweeps, "AP")),
        "parts": [chart for metric in METRICS if metric != "AP" for chart in _charts(sweeps, metric)],
        "classes": list(_class_charts(sweeps)),
    }
    findings = {sweep.name: sweep.finding for sweep in sweeps}
    return chart_files(sections.values()) | {
        "index.html": render("compare.html", rows=rows, findings=findings, warnings=warnings, charts=sections),
        "compare.csv": structs_csv(CompareRow, rows),
    }


def _class_charts(sweeps: Sequence[SweepResults]) -> Iterator[Chart]:
    classes = dict.fromkeys(name for sweep in sweeps for name in sweep.classes)
    if len(classes) > 1:
        for number, name in enumerate(classes, 1):
            yield from _charts(sweeps, "AP", name, number)


def _charts(
    sweeps: Sequence[SweepResults], metric: str, class_name: str | None = None, class_number: int = 0
) -> Iterator[Chart]:
    """One for each kind that has this score."""
    axes = {sweep.noise.axis for sweep in sweeps}
    axis = axes.pop() if len(axes) == 1 else "Level, in each noise's own unit"
    lines_from = None
    if metric == "AP" and not class_name:  # only the headline score gets lines and bands
        lines_from = {sweep.name: sweep.noise.smooth_from for sweep in sweeps}
    for kind in KINDS:
        series = {sweep.name: points_of(sweep.results, kind, metric, class_name) for sweep in sweeps}
        if not any(series.values()):
            continue
        name = f"{kind}-{metric.lower()}"
        title = f"{kind.title()} {TITLES.get(metric, metric)}"
        if class_name:
            name += f"-class-{class_number}"
            title += f", {charts.short(class_name)}"
        yield charts.against_level(Chart(name, title), series, axis, lines_from=lines_from)
