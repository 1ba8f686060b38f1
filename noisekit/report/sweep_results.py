"""All that a report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from noisekit.analysis.audit.sheet import Sheet
from noisekit.analysis.curve import RunScores, kinds_of, means_of, points_of, whole_seeds
from noisekit.analysis.finding import caveats, finding, refinement_sentence, tolerance_sentence
from noisekit.analysis.forecast import ForecastCurve
from noisekit.analysis.papers.agnew import Comparison
from noisekit.analysis.refinement import Refinement
from noisekit.analysis.regression import Fit
from noisekit.analysis.saturation import Saturation
from noisekit.analysis.tolerance import Tolerance
from noisekit.evaluate.scores import Kind
from noisekit.noise import Noise
from noisekit.report.examples import Example


@dataclass(frozen=True)
class Curves:
    """One training's history: mean losses by step, and AP on its own noised labels by step and split."""

    level: float
    seed: int
    losses: list[dict[str, float]]
    scores: list[dict[str, Any]]


@dataclass(frozen=True)
class Standing:
    """Where a series of runs stands, for one kind of score."""

    clean: float | None
    fit: dict[str, Any] | None  # the headline's


@dataclass(frozen=True)
class Change:
    """From the previous series under this sweep's name to this one."""

    what: list[str]
    since: str
    before: dict[Kind, Standing]
    after: dict[Kind, Standing]


@dataclass(frozen=True)
class Paper:
    """Our figures beside those of Agnew et al."""

    dataset: str
    departures: list[str]
    losses: dict[Kind, dict[str, float | None]]
    fits: list[Comparison]
    fits_by_box_area: list[Comparison]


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
    curves: list[Curves]
    size_counts: dict[str, dict[str, list[int]]]  # split: class: small, medium, large
    box_size_counts: dict[str, dict[str, list[int]]]
    findings: list[str]
    facts: dict[str, str]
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
        return self.forecast_curves[0].results if self.forecast_curves and self.forecast_levels else []

    @property
    def finding(self) -> str:
        return finding(self.results, self.noise, self.recipe)

    @property
    def caveats(self) -> list[str]:
        notes, made = caveats(self.results, self.noise), {each.level for each in self.forecasts}
        for words, levels in (
            ("were forecast, not trained, and are in no regression", made),
            ("are not forecast, since runs that they need are missing", set(self.forecast_levels) - made),
        ):
            notes += [f"These levels {words}: {', '.join(f'{n:g}' for n in sorted(levels))}."] if levels else []
        if len(self.levels) > 1 and not whole_seeds(points_of(self.results, "box", "AP")):
            notes.append("No seed has every level, so there is no tolerance yet.")
        elif self.tolerances and (used := self.tolerances[0]["seeds"]) < len({each.seed for each in self.results}):
            notes.append(f"The tolerance rests on the {used} seed(s) with every level.")
        return notes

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
