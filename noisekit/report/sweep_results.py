"""All that a report is made from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from noisekit.analysis.advice import next_steps
from noisekit.analysis.audit.acceptance.sheet import Sheet
from noisekit.analysis.curve import RunScores, kinds_of, means_of, points_of, whole_seeds
from noisekit.analysis.finding import caveats, finding, refinement_sentence, rises_first, tolerance_sentence
from noisekit.analysis.forecast import ForecastCurve, filling_curve
from noisekit.analysis.papers.agnew import FitComparison, Loss
from noisekit.analysis.refinement import Refinement
from noisekit.analysis.regression import Fit
from noisekit.analysis.saturation import Saturation
from noisekit.analysis.tolerance import Tolerance
from noisekit.evaluate.scores import Kind
from noisekit.noise import Noise
from noisekit.report.examples import Example

ILLUSTRATIVE = (
    "This recipe is a small model on small images. It illustrates the effect; a full-size model may lose much more."
)


@dataclass(frozen=True)
class TrainingCurves:
    """One training's history: mean losses by step, and AP on its own noised labels by step and split."""

    level: float
    seed: int
    losses: list[dict[str, float]]
    scores: list[dict[str, Any]]


class Standing(msgspec.Struct, frozen=True):
    """Where a series of runs stands, for one kind of score."""

    clean: float | None
    fit: Fit | None  # the headline's


@dataclass(frozen=True)
class Change:
    """From the previous series under this sweep's name to this one."""

    what: list[str]
    since: str
    before: dict[Kind, Standing]
    after: dict[Kind, Standing]


class Paper(msgspec.Struct, frozen=True):
    """Our figures beside those of Agnew et al."""

    dataset: str
    departures: list[str]
    losses: dict[Kind, Loss]
    fits: list[FitComparison]
    fits_by_box_area: list[FitComparison]


@dataclass(frozen=True)
class SweepResults:
    name: str
    noise: Noise  # at level 0
    recipe: str  # in words, with its image size
    illustrative: bool  # whether the recipe is too small to decide anything
    steps_per_epoch: int
    kept_step: int
    results: list[RunScores]  # of the runs on noisy labels
    fits: list[Fit]
    missing: dict[str, str]  # run: why
    curves: list[TrainingCurves]
    size_counts: dict[str, dict[str, list[int]]]  # split: class: small, medium, large
    box_size_counts: dict[str, dict[str, list[int]]]
    findings: list[str]
    facts: dict[str, str]
    size_caveats: Sequence[str] = ()  # on the sizes of the images and their objects
    examples: Sequence[Example] = ()
    paper: Paper | None = None
    change: Change | None = None
    refined: Sequence[RunScores] = ()
    refinement: Refinement | None = None
    forecast_levels: Sequence[float] = ()
    forecast_curves: Sequence[ForecastCurve] = ()
    saturating: Sequence[Saturation] = ()
    tolerances: Sequence[Tolerance] = ()
    sheet: Sheet | None = None

    @property
    def forecasts(self) -> list[RunScores]:
        """At the levels that were not trained."""
        return filling_curve(self.forecast_curves, self.forecast_levels).results

    @property
    def finding(self) -> str:
        return finding(self.results, self.noise, self.recipe)

    @property
    def caveats(self) -> list[str]:
        return [*self.measured_caveats, *self._forecast_caveats(), *self._tolerance_caveats()]

    @property
    def measured_caveats(self) -> list[str]:
        """Those on the runs and their data."""
        rises = rises_first([*self.results, *self.forecasts], self.noise)
        return [*caveats(self.results, self.noise), *rises, *self.size_caveats]

    def _forecast_caveats(self) -> Iterator[str]:
        forecast = {result.level for result in self.forecasts}
        not_forecast = set(self.forecast_levels) - forecast
        if forecast:
            yield f"These levels were forecast, not trained, and are in no regression: {_listed(forecast)}."
        if not_forecast:
            yield f"These levels are not forecast, since runs that they need are missing: {_listed(not_forecast)}."

    def _tolerance_caveats(self) -> Iterator[str]:
        seeds = {result.seed for result in self.results}
        if len(self.levels) > 1 and not whole_seeds(points_of(self.results, "box", "AP")):
            yield "No seed has every level, so there is no tolerance yet."
        elif self.tolerances and self.tolerances[0].seeds < len(seeds):
            yield f"The tolerance rests on the {self.tolerances[0].seeds} seed(s) with every level."
        if self.missing and self.tolerances and self.noise.moves_shapes and not self.sheet:
            yield "There is no acceptance sheet yet. Next, run the sweep again, to finish its missing runs."
        elif not self.missing:
            yield from next_steps(
                self.tolerances,
                self.noise,
                seeds=sorted(seeds),
                trained_levels=self.levels,
                forecast_levels=self.forecast_levels,
            )

    @property
    def conclusions(self) -> list[str]:
        return tolerance_sentence(self.tolerances, self.noise) + refinement_sentence(self.refinement)

    @property
    def levels(self) -> list[float]:
        return sorted({result.level for result in self.results})

    @property
    def kinds(self) -> list[Kind]:
        return kinds_of(self.results)

    @property
    def classes(self) -> list[str]:
        return list(self.size_counts["test"])

    def means(self, kind: Kind, metric: str) -> dict[float, float]:
        return means_of(self.results, kind, metric)


def _listed(levels: Iterable[float]) -> str:
    return ", ".join(f"{level:g}" for level in sorted(levels))
