"""AP against noise, from one model's results file."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from noisekit.analysis import UNLEARNT_AP
from noisekit.analysis.advice import next_steps_for_one_model
from noisekit.analysis.audit.acceptance.drafting import for_shapes_moved, make_sheet, safe_noises
from noisekit.analysis.audit.acceptance.sensitivity import allowances_for
from noisekit.analysis.audit.acceptance.sheet import Sheet
from noisekit.analysis.curve import RunScores
from noisekit.analysis.finding import rises_first, tolerance_sentence
from noisekit.analysis.forecast import Displacer, Forecast, ForecastCurve, anchored, require_anchors
from noisekit.analysis.ladder import ladder_forecasts
from noisekit.analysis.pixels import mixed_sizes
from noisekit.analysis.tolerance import Tolerance, carries_sheet, tolerances
from noisekit.data.annotations import Annotations
from noisekit.data.coco import CocoFile
from noisekit.data.detections import Detections, read_results
from noisekit.errors import InputError
from noisekit.evaluate import bootstrap, score
from noisekit.evaluate.scores import ScoreColumns, Scores, has_masks
from noisekit.noise import Noise
from noisekit.progress import SILENT, Progress

REPLICATES = 200  # enough for an interval that is mostly the forecast's own error
USUAL_LEVELS = 10
ASK = "Train one on labels from `noisekit noise`, and give its results with --anchor {level}=RESULTS.json."


class LevelRow(ScoreColumns):
    level: float
    trained: bool


class ForecastSummary(msgspec.Struct):
    """What `noisekit forecast --json` prints."""

    noise: str
    anchors: list[float]
    forecast: list[LevelRow]
    tolerance: list[Tolerance]
    conclusions: list[str]
    caveats: list[str]
    acceptance: Sheet | None


class ModelForecaster:
    """Forecasts from one clean model's predictions. Each displacement is scored once."""

    def __init__(self, labels: Annotations, detections: Detections, progress: Progress = SILENT) -> None:
        self.labels = labels
        self._weights = bootstrap.draw_weights(len(labels.images), REPLICATES)
        self._widening = bootstrap.widening(labels)
        self._displacer = Displacer(labels, detections)
        self._progress = progress
        self._unaided: dict[tuple[str, float], RunScores] = {}
        self.clean = self.scored(0.0, detections)

    def scored(self, level: float, detections: Detections, *, resampled: bool = True) -> RunScores:
        replicates = bootstrap.resample(self.labels, detections, self._weights) if resampled else None
        return RunScores(level, 0, score(self.labels, detections), replicates).widened(self._widening)

    def unaided(self, noise: Noise, *, resampled: bool) -> RunScores:
        if not noise.displaces:
            return self.clean._replace(level=noise.level)
        key = noise.name, noise.level
        if key not in self._unaided or (resampled and self._unaided[key].replicates is None):
            # How many levels the tolerance needs shows only on the way.
            self._progress.update("forecast", len(self._unaided), max(USUAL_LEVELS, len(self._unaided) + 1))
            self._unaided[key] = self.scored(noise.level, self._displacer.displaced(noise), resampled=resampled)
        return self._unaided[key]

    def around_tolerance(self, noise: Noise, trained: Mapping[float, RunScores], keep: float) -> list[Forecast]:
        return ladder_forecasts(noise, partial(self.unaided, resampled=noise.systematic), trained, keep)


class ResultsForecast(NamedTuple):
    summary: ForecastSummary
    trained: list[RunScores]
    forecasts: list[RunScores]  # at the other levels


def forecast_from_results(
    truth: CocoFile,
    results: Path,
    noise: Noise,
    levels: Sequence[float],
    anchors: Mapping[float, Path],
    keep: float,
    progress: Progress,
) -> ResultsForecast:
    """`levels` are those of the table and the charts. The tolerance does not depend on them."""
    _check_options(levels, anchors, keep)
    labels = truth.labels
    noises = {level: noise.at(level) for level in sorted({0.0, *levels, *anchors})}
    require_anchors(noise, levels, list(anchors), ASK)

    detections = read_results(results, truth)
    forecaster = ModelForecaster(labels, detections, progress)
    clean = forecaster.clean
    trained = {0.0: clean}
    for level, path in anchors.items():
        trained[level] = forecaster.scored(level, read_results(path, truth))
    noise.require_suitable(classes=len(labels.classes), masks=has_masks(clean.scores))
    for level, path in anchors.items():
        if has_masks(clean.scores) and not has_masks(trained[level].scores):
            raise InputError(f"{path} has no masks, and {results} has. Give results of the same kind of model.")

    around_tolerance = forecaster.around_tolerance(noise, trained, keep)
    limits = tolerances(noise, list(trained.values()), around_tolerance, keep)
    unaided = {level: forecaster.unaided(at_level, resampled=False) for level, at_level in noises.items()}
    curve = ForecastCurve(sorted(trained), anchored(noise, unaided, trained))
    asked_for = [forecast.result for forecast in curve.forecasts if forecast.result.level in levels]
    sheet = None
    if carries_sheet(limits, noise):
        basis = f"A forecast from {results.name} on {Path(truth.name).name}, keeping {100 * keep:g}% of the clean AP."
        sheet = _sheet(labels, detections, noise, limits if anchors else [], keep, basis)
    every_level = [forecast.result for forecast in (*around_tolerance, *curve.forecasts)]
    summary = ForecastSummary(
        noise=noise.name,
        anchors=curve.anchors,
        forecast=[LevelRow(result.level, result.level in trained, **result.scores) for result in asked_for],
        tolerance=limits,
        conclusions=tolerance_sentence(limits, noise),
        caveats=[
            *next_steps_for_one_model(limits, noise),
            *rises_first(every_level, noise),
            *mixed_sizes(labels, noise),
            *_caveats(clean.scores),
        ],
        acceptance=sheet,
    )
    return ResultsForecast(summary, list(trained.values()), curve.results)


def _sheet(
    labels: Annotations, detections: Detections, noise: Noise, trained: list[Tolerance], keep: float, basis: str
) -> Sheet | None:
    """For the classes that the model predicts."""
    classes = [labels.classes[label] for label in np.unique(detections.label)]
    allowances = for_shapes_moved(allowances_for(labels, detections, keep), noise)
    return make_sheet(labels, classes, allowances, safe_noises(trained, noise), basis)


def _check_options(levels: Sequence[float], anchors: Mapping[float, Path], keep: float) -> None:
    if not levels:
        raise InputError("Give one or more levels.")
    if not 0 < keep < 1:
        raise InputError(f"keep: {keep:g} is not a share between 0 and 1, such as 0.95.")
    if 0 in anchors:
        raise InputError("The results file is the anchor at level 0. Give others only for higher levels.")


def _caveats(clean: Scores) -> list[str]:
    notes = []
    ap = clean["box"]["AP"] or 0
    if ap < UNLEARNT_AP:
        notes.append(
            f"Clean box AP is only {ap:.3f}. Check that the results' image and category ids are the labels', "
            "and that their boxes are [x, y, width, height] in pixels."
        )
    return [
        *notes,
        "A forecast moves the model's predictions as the noise moves labels on average. It misses what noise costs by "
        "making learning harder, except as far as anchors show that.",
        "It is for noise added to labels like those that the model was trained on.",
    ]
