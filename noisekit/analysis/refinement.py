"""What refining the labels won back."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import msgspec

from noisekit.analysis.curve import Curve, RunScores, defined, points_of
from noisekit.evaluate.voc import THRESHOLDS

# Weights of the clean, noisy and refined runs' scores.
GAIN = (0.0, -1, 1)
COST = (1, -1, 0)


class Quality(msgspec.Struct, frozen=True):
    """Of the boxes that a refiner was given, against the clean ones."""

    boxes: int
    moved: int
    noisy_iou: float
    refined_iou: float
    estimate: float  # the refiner's own, of ε


class ArmScores(NamedTuple):
    result: RunScores
    voc_ap: dict[str, float]
    quality: Quality | None = None


class _SeedRuns(NamedTuple):
    clean: ArmScores
    noisy: ArmScores
    refined: ArmScores


class RefinementRow(msgspec.Struct, frozen=True):
    """One level, over the seeds that have both arms there and a clean run."""

    level: float
    seeds: int
    noisy_iou: float
    refined_iou: float
    moved: float  # the share of the boxes
    estimate: float
    clean: float  # this and what follows is COCO's box AP
    noisy: float
    refined: float
    gain: float
    gain_low: float | None  # None with one seed
    gain_high: float | None
    won_back: float | None  # the gain, as a share of what the noise cost, if it surely cost something
    voc_ap: dict[str, dict[str, float]]  # by IoU threshold and arm


class Refinement(msgspec.Struct, frozen=True):
    trusted_images: int
    trusted_boxes: int
    levels: list[RefinementRow]
    departures: list[str] | None  # from Bär et al., for a sweep that is to be set beside them


def refinement_rows(noisy: Sequence[ArmScores], refined: Sequence[ArmScores]) -> list[RefinementRow]:
    unrefined = {(run.result.level, run.result.seed): run for run in noisy}
    by_level: dict[float, list[_SeedRuns]] = {}
    for run in refined:
        level = run.result.level
        seed = run.result.seed
        if (0, seed) in unrefined and (level, seed) in unrefined:
            by_level.setdefault(level, []).append(_SeedRuns(unrefined[0, seed], unrefined[level, seed], run))
    return [_row(level, by_level[level]) for level in sorted(by_level)]


def _row(level: float, by_seed: Sequence[_SeedRuns]) -> RefinementRow:
    # The three runs stand in for the levels of a curve, which pairs them by seed and by test images.
    results = [run.result._replace(level=place) for runs in by_seed for place, run in enumerate(runs)]
    curve = Curve.of(points_of(results, "box", "AP"))
    assert curve
    clean, noisy, refined = curve.means.tolist()
    gain = curve.estimate_one(GAIN)
    cost = curve.estimate_one(COST)
    qualities = [runs.refined.quality for runs in by_seed if runs.refined.quality]
    return RefinementRow(
        level=level,
        seeds=len(by_seed),
        noisy_iou=fmean(quality.noisy_iou for quality in qualities),
        refined_iou=fmean(quality.refined_iou for quality in qualities),
        moved=fmean(quality.moved / max(1, quality.boxes) for quality in qualities),
        estimate=fmean(quality.estimate for quality in qualities),
        clean=clean,
        noisy=noisy,
        refined=refined,
        gain=float(gain.value),
        gain_low=defined(gain.low),
        gain_high=defined(gain.high),
        won_back=float(gain.value / cost.value) if cost.low > 0 else None,
        voc_ap={iou: _voc_ap_by_arm(by_seed, iou) for iou in THRESHOLDS},
    )


def _voc_ap_by_arm(by_seed: Sequence[_SeedRuns], iou: str) -> dict[str, float]:
    return {
        "noisy": fmean(runs.noisy.voc_ap[iou] for runs in by_seed),
        "refined": fmean(runs.refined.voc_ap[iou] for runs in by_seed),
    }
