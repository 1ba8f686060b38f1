"""The report: one static page, with its charts and photographs as files beside it."""

from collections.abc import Iterator
from typing import Any

import jinja2
import numpy as np

from noisekit.analysis import published
from noisekit.analysis.curve import points_of
from noisekit.analysis.finding import caveats, finding
from noisekit.analysis.regression import Fit
from noisekit.data.annotations import SIZES
from noisekit.noise import noise_named
from noisekit.report import charts
from noisekit.report.charts import Chart
from noisekit.report.study import Curves, Study

SPLIT_WORDS = {"train": "training", "val": "validation"}
SIZE_METRICS = dict(zip(SIZES, ("APs", "APm", "APl"), strict=True))


def render(template: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("noisekit.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["fixed"] = _fixed
    return environment.get_template(template).render(values).encode()


def _fixed(value: float | None, places: int = 3) -> str:
    return "–" if value is None else f"{value:.{places}f}".replace("-", "−")


def report_files(study: Study) -> dict[str, bytes]:
    sections = {
        "overall": list(_overall(study)),
        "sizes": list(_by_size(study)),
        "slopes": list(_class_slopes(study)),
        "classes": list(_by_class(study)),
        "training": list(_training(study)),
    }
    files = {f"{chart.name}.svg": chart.svg.encode() for section in sections.values() for chart in section}
    examples = []
    for number, example in enumerate(study.examples, 1):
        cells = [(f"example-{number}-level-{level:.10g}.jpg", level, example.iou(level)) for level in example.by_level]
        files |= {name: example.photograph(level) for name, level, _ in cells}
        examples.append((example.caption, cells))
    page = render(
        "sweep.html",
        study=study,
        noise=noise_named(study.noise),
        finding=finding(study.results, study.noise, study.recipe),
        caveats=caveats(study.results, study.noise),
        charts=sections,
        groups=class_groups(study),
        published=published,
        examples=examples,
    )
    return files | {"index.html": page}


def class_groups(study: Study) -> dict[str, list[str]]:
    """Classes by their commonest size in the test set. Those without test objects have no score, and no group."""
    commonest = {name: SIZES[np.argmax(counts)] for name, counts in study.size_counts["test"].items() if any(counts)}
    groups = {size: [name for name in commonest if commonest[name] == size] for size in SIZES}
    return {size: names for size, names in groups.items() if names}


def _overall(study: Study) -> Iterator[Chart]:
    noise = noise_named(study.noise)
    for kind in study.kinds:
        series = {str(kind): points_of(study.results, kind, "AP")}
        yield charts.against_level(
            Chart(f"{kind}-ap", f"{kind.title()} AP"), series, noise.axis, lines_from={kind: noise.smooth_from}
        )


def _by_size(study: Study) -> Iterator[Chart]:
    for kind in study.kinds:
        series = {size: points_of(study.results, kind, metric) for size, metric in SIZE_METRICS.items()}
        chart = Chart(f"{kind}-ap-by-size", f"{kind.title()} AP by object size")
        yield charts.against_level(chart, series, noise_named(study.noise).axis)


def _class_slopes(study: Study) -> Iterator[Chart]:
    for kind in study.kinds:
        # A class's per-seed fit comes after its pooled one, and so replaces it.
        fits: dict[str, Fit] = {
            fit["class_name"]: fit for fit in study.fits if fit["class_name"] and fit["kind"] == kind
        }
        if len(fits) > 1:
            chart = Chart(f"{kind}-slope-by-class", f"{kind.title()} slope by class")
            yield charts.slopes(chart, list(fits.values()), noise_named(study.noise).unit)


def _by_class(study: Study) -> Iterator[Chart]:
    most = len(charts.COLOURS)
    for size, names in class_groups(study).items() if len(study.classes) > 1 else ():
        for part, first in enumerate(range(0, len(names), most), 1):
            for kind in study.kinds:
                found = {name: points_of(study.results, kind, "AP", name) for name in names[first : first + most]}
                title = f"{kind.title()} AP, mostly {size} classes" + (f" ({part})" if len(names) > most else "")
                if series := {name: points for name, points in found.items() if points}:
                    chart = Chart(f"{kind}-ap-{size}-classes-{part}", title)
                    yield charts.against_level(chart, series, noise_named(study.noise).axis)


def _training(study: Study) -> Iterator[Chart]:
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
