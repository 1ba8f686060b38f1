"""The report: one static page, with its charts and photographs as files beside it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from noisekit.analysis.curve import means_of, points_of
from noisekit.analysis.papers import agnew, baer
from noisekit.evaluate.kinds import Kind
from noisekit.report import charts
from noisekit.report.acceptance import sheet_files
from noisekit.report.charts import Chart
from noisekit.report.curves import Plotted, class_groups
from noisekit.report.examples import Example
from noisekit.report.html import chart_files, render
from noisekit.report.sweep_results import ILLUSTRATIVE, SweepResults, TrainingCurves

SPLIT_WORDS = {"train": "training", "val": "validation"}


class ExampleCell(NamedTuple):
    file: str
    level: float
    iou: float | None


class ExampleRow(NamedTuple):
    caption: str
    cells: list[ExampleCell]


def report_files(sweep: SweepResults) -> dict[str, bytes]:
    groups = class_groups(sweep.size_counts["test"])
    plotted = Plotted(sweep.noise, sweep.results, sweep.forecasts, sweep.saturating)
    sections = {
        "overall": list(plotted.overall()),
        "sizes": list(plotted.by_size()),
        "slopes": list(_class_slopes(sweep)),
        "classes": list(plotted.by_class(groups)),
        "forecast": list(_forecast(sweep)),
        "refinement": list(_refinement(sweep)),
        "training": list(_training(sweep)),
    }
    examples, photographs = _examples(sweep.examples)
    files = chart_files(sections.values()) | photographs
    files |= sheet_files(sweep.sheet, illustrative=sweep.illustrative)
    page = render(
        "sweep.html",
        sweep=sweep,
        noise=sweep.noise,
        charts=sections,
        groups=groups,
        agnew=agnew,
        baer=baer,
        means_of=means_of,
        examples=examples,
        illustrative=ILLUSTRATIVE,
    )
    return files | {"index.html": page}


def _examples(examples: Sequence[Example]) -> tuple[list[ExampleRow], dict[str, bytes]]:
    """A row of the page for each, and the photographs that the rows name."""
    rows = []
    photographs = {}
    for number, example in enumerate(examples, 1):
        cells = []
        for level in example.by_level:
            file = f"example-{number}-level-{level:.10g}.jpg"
            photographs[file] = example.draw_crop(level)
            cells.append(ExampleCell(file, level, example.iou(level)))
        rows.append(ExampleRow(example.caption, cells))
    return rows, photographs


def _class_slopes(sweep: SweepResults) -> Iterator[Chart]:
    unit = sweep.noise.unit if sweep.noise.unit_level == 1 else "1.0 of level"
    for kind in sweep.kinds:
        # A class's strictest fit comes last, and so replaces the others.
        fits = {fit.class_name: fit for fit in sweep.fits if fit.class_name and fit.kind == kind}
        if len(fits) > 1:
            chart = Chart(f"{kind}-slope-by-class", f"{kind.title()} slope by class")
            yield charts.slopes(chart, list(fits.values()), unit)


def _forecast(sweep: SweepResults) -> Iterator[Chart]:
    if sweep.forecast_curves and not sweep.forecast_levels:
        plotted = Plotted(sweep.noise, sweep.results, sweep.forecast_curves[0].results)
        for kind in sweep.kinds:
            chart = Chart(f"{kind}-ap-forecast", f"{kind.title()} AP, trained and forecast")
            yield plotted.chart(chart, kind, {"trained": ("AP", None)})


def _refinement(sweep: SweepResults) -> Iterator[Chart]:
    if not sweep.refined:
        return
    for metric in ("AP", "AP75"):
        series = {"noisy": points_of(sweep.results, "box", metric), "refined": points_of(sweep.refined, "box", metric)}
        chart = Chart(f"box-{metric.lower()}-refined", f"Box {metric}, with and without refinement")
        yield charts.against_level(chart, series, sweep.noise.axis)


def _training(sweep: SweepResults) -> Iterator[Chart]:
    """The curves of each level's lowest seed."""
    by_level: dict[float, TrainingCurves] = {}
    for curves in sorted(sweep.curves, key=lambda curves: (curves.level, curves.seed)):
        by_level.setdefault(curves.level, curves)
    if not by_level:
        return
    losses = {
        f"level {level:g}": [(row["step"], row["loss"]) for row in curves.losses] for level, curves in by_level.items()
    }
    yield charts.training(Chart("loss", "Training loss"), losses, "Step", "Mean loss")
    for kind in sweep.kinds:
        yield from _ap_by_epoch(sweep, by_level, kind)


def _ap_by_epoch(sweep: SweepResults, by_level: Mapping[float, TrainingCurves], kind: Kind) -> Iterator[Chart]:
    scored_at = sweep.kept_step / sweep.steps_per_epoch

    def points(level: float, split: str) -> list[tuple[float, float]]:
        rows = [row for row in by_level[level].scores if row["split"] == split and row[kind] is not None]
        return [(row["step"] / sweep.steps_per_epoch, row[kind]) for row in rows]

    if 0 in by_level:
        clean = {words: points(0, split) for split, words in SPLIT_WORDS.items()}
        if all(clean.values()):
            chart = Chart(f"{kind}-ap-by-epoch", f"{kind.title()} AP by epoch, on clean labels")
            yield charts.training(chart, clean, "Epoch", "AP", scored_at=scored_at)
    for split, words in SPLIT_WORDS.items():
        every_level = {level: points(level, split) for level in by_level}
        scored = {f"level {level:g}": curve for level, curve in every_level.items() if curve}
        if scored:
            chart = Chart(f"{kind}-ap-{split}", f"{kind.title()} AP on noised {words} labels")
            yield charts.training(chart, scored, "Epoch", "AP", scored_at=scored_at)
