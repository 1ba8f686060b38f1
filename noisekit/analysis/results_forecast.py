"""AP against noise, from one model's results file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from noisekit.analysis import UNLEARNT_AP
from noisekit.analysis.curve import RunScores
from noisekit.analysis.finding import tolerance_sentence
from noisekit.analysis.forecast import Displacer, ForecastCurve, anchored, require_anchors, unaided_forecasts
from noisekit.analysis.tolerance import Tolerance, tolerances
from noisekit.data.coco import CocoFile
from noisekit.data.detections import Detections, read_results
from noisekit.errors import InputError
from noisekit.evaluate import bootstrap, score
from noisekit.evaluate.scores import ScoreColumns, Scores, has_masks
from noisekit.noise import Noise
from noisekit.progress import Progress

REPLICATES = 200  # enough for an interval that is mostly the forecast's own error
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
    _check_options(levels, anchors, keep)
    labels = truth.labels
    noises = {level: noise.at(level) for level in sorted({0.0, *levels, *anchors})}
    require_anchors(noise, levels, list(anchors), ASK)
    weights = bootstrap.draw_weights(len(labels.images), REPLICATES)

    def scored(level: float, detections: Detections) -> RunScores:
        return RunScores(level, 0, score(labels, detections), bootstrap.resample(labels, detections, weights))

    clean_detections = read_results(results, truth)
    clean = scored(0, clean_detections)
    trained = {0.0: clean}
    for level, path in anchors.items():
        trained[level] = scored(level, read_results(path, truth))
    noise.require_suitable(classes=len(labels.classes), masks=has_masks(clean.scores))
    for level, path in anchors.items():
        if has_masks(clean.scores) and not has_masks(trained[level].scores):
            raise InputError(f"{path} has no masks, and {results} has. Give results of the same kind of model.")

    displacer = Displacer(labels, clean_detections)
    unaided = unaided_forecasts(noises, clean, lambda each: scored(each.level, displacer.displaced(each)), progress)
    curve = ForecastCurve(sorted(trained), anchored(noise, unaided, trained))
    limits = tolerances(noise, list(trained.values()), curve.forecasts, keep)
    asked_for = [forecast.result for forecast in curve.forecasts if forecast.result.level in levels]
    summary = ForecastSummary(
        noise=noise.name,
        anchors=curve.anchors,
        forecast=[LevelRow(result.level, result.level in trained, **result.scores) for result in asked_for],
        tolerance=limits,
        conclusions=tolerance_sentence(limits, noise),
        caveats=_caveats(clean.scores),
    )
    return ResultsForecast(summary, list(trained.values()), curve.results)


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
