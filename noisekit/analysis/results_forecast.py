"""AP against noise, from one model's results file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from noisekit.analysis import UNLEARNT_AP
from noisekit.analysis.curve import RunScores
from noisekit.analysis.finding import tolerance_sentence
from noisekit.analysis.forecast import Displacer, ForecastCurve, anchored, require_anchors
from noisekit.analysis.tolerance import tolerances
from noisekit.data.coco import CocoFile
from noisekit.data.detections import Detections, read_results
from noisekit.errors import InputError
from noisekit.evaluate import bootstrap, score
from noisekit.noise import Noise
from noisekit.progress import Progress

REPLICATES = 200  # enough for an interval that is mostly the forecast's own error
ASK = "Train one on labels from `noisekit noise`, and give its results with --anchor {level}=RESULTS.json."


def forecast_from_results(
    truth: CocoFile,
    results: Path,
    noise: Noise,
    levels: Sequence[float],
    anchors: Mapping[float, Path],
    keep: float,
    progress: Progress,
) -> tuple[dict[str, Any], list[RunScores], list[RunScores]]:
    """What the command prints, the trained models' scores, and the forecasts at the other levels."""
    if not levels:
        raise InputError("Give one or more levels.")
    if not 0 < keep < 1:
        raise InputError(f"keep: {keep:g} is not a share between 0 and 1, such as 0.95.")
    if 0 in anchors:
        raise InputError("The results file is the anchor at level 0. Give others only for higher levels.")
    labels = truth.labels
    noises = {level: noise.at(level) for level in sorted({0.0, *levels, *anchors})}
    require_anchors(noise, levels, list(anchors), ASK)
    weights, clean = bootstrap.draw_weights(len(labels.images), REPLICATES), read_results(results, truth)

    def result(level: float, found: Detections) -> RunScores:
        return RunScores(level, 0, score(labels, found), bootstrap.resample(labels, found, weights))

    trained = {0.0: result(0, clean)} | {
        level: result(level, read_results(path, truth)) for level, path in anchors.items()
    }
    noise.require_suitable(classes=len(labels.classes), masks=trained[0].scores["mask"] is not None)
    for level, path in anchors.items():
        if trained[0].scores["mask"] and not trained[level].scores["mask"]:
            raise InputError(f"{path} has no masks, and {results} has. Give results of the same kind of model.")
    displacer, unaided = Displacer(labels, clean), {}
    for done, (level, own) in enumerate(noises.items()):
        progress.update("forecast", done, len(noises))
        moves = level and noise.displaces
        unaided[level] = result(level, displacer.displaced(own)) if moves else trained[0]._replace(level=level)

    outlook = ForecastCurve(sorted(trained), anchored(noise, unaided, trained))
    limits = tolerances(noise, list(trained.values()), outlook.forecasts, keep)
    notes = [
        "A forecast moves the model's predictions as the noise moves labels on average. It misses what noise costs by "
        "making learning harder, except as far as anchors show that.",
        "It is for noise added to labels like those that the model was trained on.",
    ]
    if (ap := trained[0].scores["box"]["AP"] or 0) < UNLEARNT_AP:
        notes.insert(
            0,
            f"Clean box AP is only {ap:.3f}. Check that the results' image and category ids are the labels', "
            "and that their boxes are [x, y, width, height] in pixels.",
        )
    summary = {
        "noise": noise.name,
        "anchors": outlook.anchors,
        "forecast": [
            {"level": own.level, "trained": own.level in trained, **own.scores}
            for own, _ in outlook.forecasts
            if own.level in levels
        ],
        "tolerance": limits,
        "conclusions": tolerance_sentence(limits, noise),
        "caveats": notes,
    }
    return summary, list(trained.values()), outlook.results
