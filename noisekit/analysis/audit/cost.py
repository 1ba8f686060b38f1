"""What an audit's errors cost a detector, as far as that can be known without training on them."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from noisekit.analysis.audit.nearest import GOOD_FIT, Likeness, Nearest
from noisekit.analysis.curve import Curve, RunScores, points_of
from noisekit.analysis.forecast import Displacer
from noisekit.data.annotations import Annotations
from noisekit.data.detections import Detections
from noisekit.evaluate import KINDS, Scores, score
from noisekit.evaluate.kinds import Kind
from noisekit.noise import Noise
from noisekit.noise.replay import Errors, Replay

NEGLIGIBLE_LEVEL = 1e-6
JUST_BELOW = 0.99  # a level within 1% of a sweep's own counts as that one
JUST_ABOVE = 1.01

ONLY_BIAS = (
    "The forecast covers only the errors' bias. Scatter, and missing or relabelled objects, cost more by making "
    "learning harder. To measure it all, run a sweep with replay noise from this audit."
)
SHARED_BIAS = (
    "Two peers' difference holds the errors of both, and hides any bias that they share. Only an expert's "
    "pass as the reference shows that."
)
ONLY_THIS_MODEL = (
    "The cost is for this model and test set, against labels like those it was trained on, and takes a pixel of "
    "the audited images for one of its own."
)
NO_MASKS = "No masks were audited, so what their errors cost is not known."


class SweepCost(msgspec.Struct, frozen=True, omit_defaults=True):
    """The AP that a sweep's curve loses at the level that is most like the audit."""

    noise: str
    level: float
    between: list[float]  # the sweep's levels on either side, or the one that it falls on
    forecast: bool  # whether any of those was forecast, not trained
    box: float
    mask: float | None = None

    @property
    def lost(self) -> dict[str, float]:
        return {kind: getattr(self, kind) for kind in KINDS if getattr(self, kind) is not None}


class Cost(msgspec.Struct, frozen=True):
    """AP by kind of score."""

    clean: dict[str, float]
    systematic: dict[str, float]  # lost to the errors' bias, by forecast
    sweep: SweepCost | None
    unknown: list[str]


Costing = Callable[[Errors, Nearest], Cost]  # from an audit's errors, and the noises that they are like


class _ModelScores(NamedTuple):
    """Tracing a mask changes it a little, so the loss is against masks that were traced and hardly moved."""

    clean: Scores
    traced: Scores
    displaced: Scores


def by_model(truth: Annotations, detections: Detections) -> Costing:
    return lambda errors, nearest: cost_of_bias(truth, [detections], errors)


def cost_of_bias(truth: Annotations, models: Iterable[Detections], errors: Errors) -> Cost:
    """`models` are the predictions of models that were trained on good labels, on the images of `truth`."""
    replay = Replay(1, errors)
    model_scores = [_score_model(truth, detections, replay) for detections in models]

    clean: dict[str, float] = {}
    systematic: dict[str, float] = {}
    audited_kinds: Sequence[Kind] = KINDS if replay.moves_masks else ("box",)
    for kind in audited_kinds:
        aps = [_aps(scores, kind) for scores in model_scores if scores.clean[kind]]
        if aps:
            clean_ap, traced_ap, displaced_ap = np.mean(aps, axis=0).tolist()
            clean[kind] = clean_ap
            systematic[kind] = traced_ap - displaced_ap

    unknown = [ONLY_BIAS, SHARED_BIAS, ONLY_THIS_MODEL]
    if model_scores[0].clean["mask"] and "mask" not in clean:
        unknown.append(NO_MASKS)
    return Cost(clean=clean, systematic=systematic, sweep=None, unknown=unknown)


def _score_model(truth: Annotations, detections: Detections, replay: Replay) -> _ModelScores:
    displacer = Displacer(truth, detections)
    return _ModelScores(
        clean=score(truth, detections),
        traced=score(truth, displacer.displaced(replay.at(NEGLIGIBLE_LEVEL))),
        displaced=score(truth, displacer.displaced(replay)),
    )


def _aps(model_scores: _ModelScores, kind: Kind) -> list[float]:
    of_kind = [scores[kind] for scores in model_scores]
    return [scores["AP"] or 0 for scores in of_kind if scores]


def with_sweep(
    cost: Cost,
    results: Sequence[RunScores],
    forecasts: Sequence[RunScores],
    noise: Noise,
    nearest: Nearest,
    is_replay: bool,
) -> Cost:
    """Adds what a sweep's curve loses at the level that is nearest to the audit. `is_replay`: of this very audit."""
    likeness = Likeness(level=1, misfit=0) if is_replay else nearest.levels.get(noise.name)
    curves = _curves([*results, *forecasts], [kind for kind in KINDS if kind in cost.clean])
    if likeness is None or not curves:
        return cost

    level = likeness.level
    levels = curves["box"].levels
    if (likeness.misfit or 0) >= GOOD_FIT:
        reason = f"These errors are not like {noise.name} noise at any level, so the sweep's own curve does not apply."
        return replace(cost, unknown=[reason, *cost.unknown])
    if level > JUST_ABOVE * levels[-1] or 0 < level < noise.smooth_from:
        reason = f"These errors are like {noise.name} noise at {level:.2g}, which the sweep's levels do not cover."
        return replace(cost, unknown=[reason, *cost.unknown])

    below = float(levels[levels <= JUST_ABOVE * level][-1])
    above = float(levels[levels >= JUST_BELOW * level][0])
    between = sorted({below, above})
    sweep = SweepCost(
        noise=noise.name,
        level=level,
        between=between,
        forecast=any(run.level in between for run in forecasts),
        **{kind: _ap_lost(curve, level) for kind, curve in curves.items()},
    )
    unknown = cost.unknown
    if is_replay:  # the sweep trained on all of these errors
        unknown = [line for line in unknown if line != ONLY_BIAS]
    return replace(cost, sweep=sweep, unknown=unknown)


def _curves(runs: Sequence[RunScores], kinds: Iterable[Kind]) -> dict[str, Curve]:
    curves: dict[str, Curve] = {}
    for kind in kinds:
        if curve := Curve.of(points_of(runs, kind, "AP")):
            curves[kind] = curve
    return curves


def _ap_lost(curve: Curve, level: float) -> float:
    means = curve.values.mean(axis=0)
    return float(means[0] - np.interp(level, curve.levels, means))
