"""The charts of AP against noise, overall, by size and by class, for a sweep and for a forecast alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from noisekit.analysis.curve import RunScores, kinds_of, points_of
from noisekit.analysis.saturation import Saturation
from noisekit.analysis.tolerance import SIZE_METRICS
from noisekit.data.annotations import SIZES
from noisekit.evaluate.scores import Kind
from noisekit.noise import Noise
from noisekit.report import charts
from noisekit.report.charts import Chart


def class_groups(size_counts: Mapping[str, Sequence[int]]) -> dict[str, list[str]]:
    """Classes by their commonest size in the test set. Those without test objects have no score, and no group."""
    commonest = {name: SIZES[np.argmax(counts)] for name, counts in size_counts.items() if any(counts)}
    groups = {size: [name for name in commonest if commonest[name] == size] for size in SIZES}
    return {size: names for size, names in groups.items() if names}


@dataclass(frozen=True)
class Plotted:
    noise: Noise
    results: Sequence[RunScores]
    forecasts: Sequence[RunScores] = ()
    saturating: Sequence[Saturation] = ()

    @property
    def kinds(self) -> list[Kind]:
        return kinds_of(self.results)

    def chart(
        self, chart: Chart, kind: Kind, scores: Mapping[str, tuple[str, str | None]], with_line: bool = False
    ) -> Chart:
        """`scores` has each series' metric and class."""
        curves: dict[tuple[str, str | None], Saturation] = {
            (each.metric, None): each for each in self.saturating if each.kind == kind
        }
        return charts.against_level(
            chart,
            {name: points_of(self.results, kind, *score) for name, score in scores.items()},
            self.noise.axis,
            lines_from=dict.fromkeys(scores, self.noise.smooth_from) if with_line else None,
            smooth_from=self.noise.smooth_from,
            forecasts={name: points_of(self.forecasts, kind, *score) for name, score in scores.items()},
            saturating={name: curves[score] for name, score in scores.items() if score in curves},
        )

    def overall(self) -> Iterator[Chart]:
        for kind in self.kinds:
            chart = Chart(f"{kind}-ap", f"{kind.title()} AP")
            yield self.chart(chart, kind, {"trained": ("AP", None)}, with_line=not self.forecasts)

    def by_size(self) -> Iterator[Chart]:
        for kind in self.kinds:
            chart = Chart(f"{kind}-ap-by-size", f"{kind.title()} AP by object size")
            yield self.chart(chart, kind, {size: (metric, None) for size, metric in SIZE_METRICS.items()})

    def by_class(self, groups: Mapping[str, list[str]]) -> Iterator[Chart]:
        if sum(len(names) for names in groups.values()) > 1:
            for size, names in groups.items():
                yield from self._class_group(size, names)

    def _class_group(self, size: str, names: list[str]) -> Iterator[Chart]:
        """In parts, where there are more classes than colours."""
        colours = len(charts.COLOURS)
        parts = [names[first : first + colours] for first in range(0, len(names), colours)]
        for number, part in enumerate(parts, 1):
            suffix = f" ({number})" if len(parts) > 1 else ""
            for kind in self.kinds:
                scored = [name for name in part if points_of(self.results, kind, "AP", name)]
                if scored:
                    title = f"{kind.title()} AP, mostly {size} classes{suffix}"
                    chart = Chart(f"{kind}-ap-{size}-classes-{number}", title)
                    yield self.chart(chart, kind, {name: ("AP", name) for name in scored})
