"""What an audit's errors cost a detector, as far as that can be known without training on them."""

from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

import numpy as np

from noisekit.analysis.audit.nearest import GOOD_FIT, Nearest
from noisekit.analysis.curve import Curve, Result, points_of
from noisekit.analysis.forecast import Displacer
from noisekit.data.annotations import Annotations
from noisekit.data.detections import Detections
from noisekit.evaluate import KINDS, score
from noisekit.noise import noise_named
from noisekit.noise.replay import Errors, Replay


class Cost(TypedDict):
    """AP by "box" and "mask"."""

    clean: dict[str, float]
    systematic: dict[str, float]  # lost to the errors' bias, by forecast
    trained: dict[str, Any] | None  # noise, level, and the AP that a sweep's own runs lost there
    unknown: list[str]


def cost(truth: Annotations, models: Iterable[Detections], errors: Errors) -> Cost:
    """`models` are the predictions of models that were trained on good labels, on the images of `truth`."""
    both = [
        (score(truth, found), score(truth, Displacer(truth, found).displaced(Replay(1, errors)))) for found in models
    ]
    clean, systematic = {}, {}
    for kind in KINDS:
        if values := [(old["AP"] or 0, new["AP"] or 0) for a, b in both if (old := a[kind]) and (new := b[kind])]:
            before, after = np.mean(values, axis=0).tolist()
            clean[str(kind)], systematic[str(kind)] = before, before - after
    unknown = [
        "The forecast covers only the errors' bias. Scatter, and missing or relabelled objects, cost more by making "
        "learning harder. To measure it all, run a sweep with replay noise from this audit.",
        "Two peers' difference holds the errors of both, and hides any bias that they share. Only an expert's "
        "pass as the reference shows that.",
        "The cost is for this model and test set, against labels like those it was trained on, and takes a pixel of "
        "the audited images for one of its own.",
    ]
    return Cost(clean=clean, systematic=systematic, trained=None, unknown=unknown)


def with_sweep(found: Cost, results: Sequence[Result], noise: str, likeness: Nearest, is_replay: bool) -> Cost:
    """Adds what trained runs lost at the level that is nearest to the audit. `is_replay`: of this very audit."""
    own = {"level": 1, "misfit": 0} if is_replay else likeness["levels"].get(noise)
    curves = {kind: curve for kind in KINDS if (curve := Curve.of(points_of(results, kind, "AP")))}
    if own is None or not curves:
        return found
    level: Any = own["level"]
    if (own["misfit"] or 0) > GOOD_FIT:
        reason = f"These errors are not like {noise} noise at any level, so the sweep's own curve does not apply."
    elif level > curves["box"].levels[-1] or 0 < level < noise_named(noise).smooth_from:
        reason = f"These errors are like {noise} noise at {level:.2g}, which the sweep's levels do not cover."
    else:
        lost = {
            str(kind): float(means[0] - np.interp(level, curve.levels, means))
            for kind, curve in curves.items()
            for means in [curve.values.mean(axis=0)]
        }
        return found | {"trained": {"noise": noise, "level": level, **lost}, "unknown": found["unknown"][is_replay:]}
    return found | {"unknown": [reason, *found["unknown"]]}
