"""What refining the labels won back, and the figures of Bär et al. (2023) to set beside it."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple, TypedDict

import numpy as np

from noisekit.analysis.curve import RUN_ERROR, Curve, RunScores, points_of
from noisekit.evaluate.voc import THRESHOLDS

LEVELS = (0, 0.1, 0.2, 0.3, 0.4, 0.5)
IMAGES = {"train": 5_717, "test": 5_823}
PUBLISHED = {  # Table 2 of the supplement: mean AP in percent, by IoU threshold and arm, at each of LEVELS
    "0.5": {"refined": (80.40, 80.27, 80.77, 80.03, 80.03, 79.10), "noisy": (81.10, 80.97, 80.53, 79.33, 77.63, 75.23)},
    "0.6": {"refined": (77.07, 76.97, 77.17, 76.53, 76.37, 75.10), "noisy": (77.87, 77.60, 76.67, 74.57, 71.53, 66.90)},
    "0.7": {"refined": (70.10, 70.17, 70.20, 69.23, 68.33, 66.37), "noisy": (71.40, 70.13, 67.73, 63.03, 55.90, 45.33)},
    "0.8": {"refined": (55.80, 55.80, 55.40, 54.10, 51.57, 47.50), "noisy": (57.70, 54.30, 46.97, 35.83, 23.17, 13.30)},
    "0.9": {"refined": (25.27, 25.00, 23.90, 21.77, 18.23, 12.13), "noisy": (27.77, 19.43, 7.50, 2.63, 1.03, 0.40)},
}


class Quality(TypedDict):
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


class Row(TypedDict):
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
    gain_low: float
    gain_high: float
    won_back: float | None  # the gain, as a share of what the noise cost, if it surely cost something
    voc_ap: dict[str, dict[str, float]]  # by IoU threshold and arm


class Refinement(TypedDict):
    trusted_images: int
    trusted_boxes: int
    levels: list[Row]
    departures: list[str] | None  # from Bär et al., for a sweep that is to be set beside them


def rows(noisy: Sequence[ArmScores], refined: Sequence[ArmScores]) -> list[Row]:
    plain = {each.result[:2]: each for each in noisy}
    found = []
    for level in sorted({each.result.level for each in refined}):
        own = [
            (plain[0, seed], plain[level, seed], each)
            for each in refined
            for seed in [each.result.seed]
            if each.result.level == level and {(0, seed), (level, seed)} <= plain.keys()
        ]
        if own:
            found.append(_row(level, own))
    return found


def _row(level: float, by_seed: Sequence[tuple[ArmScores, ArmScores, ArmScores]]) -> Row:
    # The three arms stand in for the levels of a curve, which pairs them by seed and by test images.
    results = [arm.result._replace(level=number) for arms in by_seed for number, arm in enumerate(arms)]
    curve = Curve.of(points_of(results, "box", "AP"))
    assert curve
    clean, noisy, refined = curve.values.mean(axis=0).tolist()
    luck = RUN_ERROR * clean * 2**0.5 if len(by_seed) == 1 else 0
    (gain, low, high), loss = curve.estimate(np.array([[0.0, -1, 1], [1, -1, 0]]), doubt=luck).T.tolist()
    qualities: list[Any] = [arms[2].quality for arms in by_seed]
    return Row(
        level=level,
        seeds=len(by_seed),
        noisy_iou=fmean(each["noisy_iou"] for each in qualities),
        refined_iou=fmean(each["refined_iou"] for each in qualities),
        moved=fmean(each["moved"] / max(1, each["boxes"]) for each in qualities),
        estimate=fmean(each["estimate"] for each in qualities),
        clean=clean,
        noisy=noisy,
        refined=refined,
        gain=gain,
        gain_low=low,
        gain_high=high,
        won_back=gain / loss[0] if loss[1] > 0 else None,
        voc_ap={
            iou: {
                arm: fmean(arms[place].voc_ap[iou] for arms in by_seed) for place, arm in ((1, "noisy"), (2, "refined"))
            }
            for iou in THRESHOLDS
        },
    )
