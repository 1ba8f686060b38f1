"""What an audit's errors cost a detector, as far as that can be known without training on them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypedDict

import numpy as np

from noisekit.analysis.audit.nearest import GOOD_FIT, Likeness, Nearest
from noisekit.analysis.curve import Curve, RunScores, points_of
from noisekit.analysis.forecast import Displacer
from noisekit.data.annotations import Annotations
from noisekit.data.detections import Detections
from noisekit.evaluate import KINDS, score
from noisekit.noise import Noise
from noisekit.noise.replay import Errors, Replay


class Cost(TypedDict):
    """AP by "box" and "mask"."""

    clean: dict[str, float]
    systematic: dict[str, float]  # lost to the errors' bias, by forecast
    sweep: dict[str, Any] | None  # the AP lost on its curve: noise, level, between, forecast, box, mask
    unknown: list[str]


Costing = Callable[[Errors, Nearest], Cost]  # from an audit's errors, and the noises that they are like


def by_model(truth: Annotations, detections: Detections) -> Costing:
    return lambda errors, likeness: cost(truth, [detections], errors)


def cost(truth: Annotations, models: Iterable[Detections], errors: Errors) -> Cost:
    """`models` are the predictions of models that were trained on good labels, on the images of `truth`."""
    replay, scores = Replay(1, errors), []
    for found in models:
        # Tracing a mask changes it a little, so the loss is against masks that were traced and hardly moved.
        displacer = Displacer(truth, found)
        moved = (displacer.displaced(own) for own in (Replay(1e-6, errors), replay))
        scores.append([score(truth, each) for each in (found, *moved)])
    clean, systematic = {}, {}
    for kind in KINDS if len(replay.masked) else KINDS[:1]:
        if values := [[own["AP"] or 0 for each in three if (own := each[kind])] for three in scores if three[0][kind]]:
            clean[str(kind)], before, after = np.mean(values, axis=0).tolist()
            systematic[str(kind)] = before - after
    unknown = [
        "The forecast covers only the errors' bias. Scatter, and missing or relabelled objects, cost more by making "
        "learning harder. To measure it all, run a sweep with replay noise from this audit.",
        "Two peers' difference holds the errors of both, and hides any bias that they share. Only an expert's "
        "pass as the reference shows that.",
        "The cost is for this model and test set, against labels like those it was trained on, and takes a pixel of "
        "the audited images for one of its own.",
    ]
    if scores[0][0]["mask"] and "mask" not in clean:
        unknown.append("No masks were audited, so what their errors cost is not known.")
    return Cost(clean=clean, systematic=systematic, sweep=None, unknown=unknown)


def with_sweep(
    found: Cost,
    results: Sequence[RunScores],
    forecasts: Sequence[RunScores],
    noise: Noise,
    likeness: Nearest,
    is_replay: bool,
) -> Cost:
    """Adds what a sweep's curve loses at the level that is nearest to the audit. `is_replay`: of this very audit."""
    own = Likeness(level=1, misfit=0) if is_replay else likeness["levels"].get(noise.name)
    curves = {
        kind: curve
        for kind in KINDS
        if kind in found["clean"] and (curve := Curve.of(points_of([*results, *forecasts], kind, "AP")))
    }
    if own is None or not curves:
        return found
    level, levels = own["level"], curves["box"].levels
    if (own["misfit"] or 0) > GOOD_FIT:
        reason = f"These errors are not like {noise.name} noise at any level, so the sweep's own curve does not apply."
    elif level > 1.01 * levels[-1] or 0 < level < noise.smooth_from:
        reason = f"These errors are like {noise.name} noise at {level:.2g}, which the sweep's levels do not cover."
    else:
        lost = {
            str(kind): float(means[0] - np.interp(level, curve.levels, means))
            for kind, curve in curves.items()
            for means in [curve.values.mean(axis=0)]
        }
        between = sorted({float(levels[levels <= 1.01 * level][-1]), float(levels[levels >= 0.99 * level][0])})
        foreseen = any(each.level in between for each in forecasts)
        sweep = {"noise": noise.name, "level": level, "between": between, "forecast": foreseen, **lost}
        return found | {"sweep": sweep, "unknown": found["unknown"][is_replay:]}
    return found | {"unknown": [reason, *found["unknown"]]}
