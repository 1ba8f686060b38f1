"""The report: one static page, with its charts and photographs as files beside it."""

from collections.abc import Iterator

import msgspec

from noisekit.analysis import refinement
from noisekit.analysis.curve import means_of, points_of
from noisekit.analysis.papers import agnew
from noisekit.analysis.regression import Fit
from noisekit.report import charts
from noisekit.report.charts import Chart
from noisekit.report.curves import Plotted, class_groups
from noisekit.report.html import chart_files, render
from noisekit.report.sweep_results import Curves, SweepResults

SPLIT_WORDS = {"train": "training", "val": "validation"}


def report_files(study: SweepResults) -> dict[str, bytes]:
    noise, groups = study.noise, class_groups(study.size_counts["test"])
    plotted = Plotted(noise, study.results, study.forecasts, study.saturating)
    sections = {
        "overall": list(plotted.overall()),
        "sizes": list(plotted.by_size()),
        "slopes": list(_class_slopes(study)),
        "classes": list(plotted.by_class(groups)),
        "forecast": list(_forecast(study)),
        "refinement": list(_refinement(study)),
        "training": list(_training(study)),
    }
    files, examples = chart_files(sections.values()), []
    for number, example in enumerate(study.examples, 1):
        cells = [(f"example-{number}-level-{level:.10g}.jpg", level, example.iou(level)) for level in example.by_level]
        files |= {name: example.draw_crop(level) for name, level, _ in cells}
        examples.append((example.caption, cells))
    if study.sheet:
        files["acceptance.json"] = msgspec.json.format(msgspec.json.encode(study.sheet)) + b"\n"
        files["acceptance.html"] = render("acceptance.html", sheet=study.sheet, illustrative=study.illustrative)
    page = render(
        "sweep.html",
        study=study,
        noise=noise,
        charts=sections,
        groups=groups,
        published=agnew,
        baer=refinement,
        means_of=means_of,
        examples=examples,
    )
    return files | {"index.html": page}


def _class_slopes(study: SweepResults) -> Iterator[Chart]:
    noise = study.noise
    for kind in study.kinds:
        # A class's strictest fit comes last, and so replaces the others.
        fits: dict[str, Fit] = {
            fit["class_name"]: fit for fit in study.fits if fit["class_name"] and fit["kind"] == kind
        }
        if len(fits) > 1:
            chart = Chart(f"{kind}-slope-by-class", f"{kind.title()} slope by class")
            yield charts.slopes(chart, list(fits.values()), noise.unit if noise.unit_level == 1 else "1.0 of level")


def _forecast(study: SweepResults) -> Iterator[Chart]:
    if study.forecast_curves and not study.forecast_levels:
        plotted = Plotted(study.noise, study.results, study.forecast_curves[0].results)
        for kind in study.kinds:
            chart = Chart(f"{kind}-ap-forecast", f"{kind.title()} AP, trained and forecast")
            yield plotted.chart(chart, kind, {"trained": ("AP", None)})


def _refinement(study: SweepResults) -> Iterator[Chart]:
    for metric in ("AP", "AP75") if study.refined else ():
        series = {"noisy": points_of(study.results, "box", metric), "refined": points_of(study.refined, "box", metric)}
        chart = Chart(f"box-{metric.lower()}-refined", f"Box {metric}, with and without refinement")
        yield charts.against_level(chart, series, study.noise.axis)


def _training(study: SweepResults) -> Iterator[Chart]:
    """The curves of each level's lowest seed."""
    first = dict(sorted({curves.level: curves for curves in sorted(study.curves, key=lambda c: -c.seed)}.items()))
    if losses := {
        f"level {level:g}": [(row["step"], row["loss"]) for row in own.losses] for level, own in first.items()
    }:
        yield charts.training(Chart("loss", "Training loss"), losses, "Step", "Mean loss")
    kept = study.kept_step / study.steps_per_epoch

    def by_epoch(curves: Curves, split: str, kind: str) -> list[tuple[float, float]]:
        rows = [row for row in curves.scores if row["split"] == split and row[kind] is not None]
        return [(row["step"] / study.steps_per_epoch, row[kind]) for row in rows]

    for kind in study.kinds:
        clean = {words: by_epoch(first[0], split, kind) if 0 in first else [] for split, words in SPLIT_WORDS.items()}
        if all(clean.values()):
            chart = Chart(f"{kind}-ap-by-epoch", f"{kind.title()} AP by epoch, on clean labels")
            yield charts.training(chart, clean, "Epoch", "AP", scored_at=kept)
        for split, words in SPLIT_WORDS.items():
            if scores := {
                f"level {level:g}": curve for level, own in first.items() if (curve := by_epoch(own, split, kind))
            }:
                chart = Chart(f"{kind}-ap-{split}", f"{kind.title()} AP on noised {words} labels")
                yield charts.training(chart, scores, "Epoch", "AP", scored_at=kept)
