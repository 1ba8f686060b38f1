"""Scores under noise, without training on it.

A detector learns the systematic part of its labels' error. So a clean model's predictions, moved by a noise's
expected displacement, score about as a model trained on that noise would. What a noise costs by making learning
harder is not in that. Runs that were really trained, the *anchors*, supply it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from noisekit.analysis.curve import RunScores, means_of
from noisekit.data import geometry, masks
from noisekit.data.annotations import SIZE_LIMITS, Annotations, box_areas, clip_boxes
from noisekit.data.detections import Detections
from noisekit.data.polygons import Floats, Polygons
from noisekit.errors import InputError
from noisekit.evaluate.coco import DECIMALS
from noisekit.evaluate.scores import Kind, Scores
from noisekit.noise import Noise

VERSION = 1  # raise it when displaced predictions change: stored forecasts are then made again
OUTLINE_TOLERANCES = (0.6, 0.8)  # px, for small masks and others: the stairs of a traced mask make each move slow


class Forecast(NamedTuple):
    """At one level, for one clean model."""

    result: RunScores
    unaided: RunScores  # from the displacement alone


class ForecastCurve(NamedTuple):
    """Forecasts at every level, for one or more seeds, from the same anchors."""

    anchors: list[float]  # rising from 0
    forecasts: list[Forecast]

    @property
    def results(self) -> list[RunScores]:
        """At the levels that are no anchors."""
        return [each.result for each in self.forecasts if each.result.level not in self.anchors]

    def misses(self, trained: Sequence[RunScores], kind: Kind) -> list[float]:
        """How far the mean AP lies from that of trained runs, at each level that has both and is no anchor."""
        seeds = {each.seed for each in self.results}
        measured = means_of([each for each in trained if each.seed in seeds], kind, "AP")
        forecast = means_of(self.results, kind, "AP")
        return [abs(ap - measured[level]) for level, ap in forecast.items() if level in measured]


def filling_curve(curves: Sequence[ForecastCurve], forecast_levels: Sequence[float]) -> ForecastCurve:
    """The one of a sweep's curves that stands in for the levels that it does not train. It may be empty.

    A sweep that trains every level has only curves to check the forecast by.
    """
    return curves[0] if curves and forecast_levels else ForecastCurve([], [])


class Displacer:
    """A model's predictions as objects that a noise can move. Their masks are traced once, for all levels."""

    def __init__(self, truth: Annotations, detections: Detections) -> None:
        self.truth = truth
        self.detections = detections

    @cached_property
    def _outlines(self) -> Polygons:
        rows = np.flatnonzero(self.detections.rles.astype(bool) & self.truth.is_segmented)
        exact = masks.trace(self.detections.rles[rows])
        tolerance = np.where(shapely.area(exact) < SIZE_LIMITS[0], *OUTLINE_TOLERANCES)
        traced = shapely.simplify(exact, tolerance, preserve_topology=False)
        traced = np.where(shapely.is_empty(traced), exact, traced)
        return Polygons.empty(len(self.detections.rles)).put(rows, geometry.from_shapes(traced))

    def _objects(self, with_masks: bool) -> Iterator[Annotations]:
        detections = self.detections
        count = len(detections.scores)
        return replace(
            self.truth,
            image=detections.image,
            label=detections.label,
            boxes=detections.boxes,
            area=box_areas(detections.boxes),
            crowd=np.zeros(count, bool),
            polygons=self._outlines if with_masks else Polygons.empty(count),
            rles=np.full(count, None),
            position=np.arange(count),
        ).chunks()

    def displaced(self, noise: Noise) -> Detections:
        """At level 0 they are clipped and drawn again as at any other, but not moved. Losses count from there."""
        boxes = self.detections.boxes.copy()
        rles = self.detections.rles.copy()
        for objects in self._objects(with_masks="segmentation" in noise.rewrites):
            moved = noise.expected(objects)
            placed = moved if noise.level else objects
            if moved.boxes is not objects.boxes:
                boxes[objects.position] = clip_boxes(placed.boxes, objects.sizes)
            if moved.polygons is not objects.polygons:
                rles[objects.position[placed.has_mask]] = placed.drawn()[placed.has_mask]
        return replace(self.detections, boxes=boxes, rles=rles)


def require_anchors(noise: Noise, levels: Sequence[float], anchors: Sequence[float], how: str) -> None:
    """`how` tells the user how to give an anchor at `{level}`."""
    if not noise.systematic and max(levels) > max(anchors, default=0):
        raise InputError(
            f"{noise.name} noise does not push labels one way, so a clean model cannot show what it costs: the "
            "forecast would be no loss, which is wrong. It needs an anchor, a model that was trained at level "
            f"{max(levels):g}. " + how.format(level=f"{max(levels):g}")
        )


def anchor_weights(noise: Noise, level: float, anchors: Sequence[float]) -> Floats:
    """How much of its miss at each anchor the forecast at `level` takes on. `anchors` rise from 0.

    The miss is taken to grow with the level for a systematic noise, and with its square, as a variance does, for
    another that moves shapes. Past the last anchor it stays.
    """
    power = 1 if noise.systematic or not noise.moves_shapes else 2
    places = np.power(anchors, power)
    return np.array([np.interp(level**power, places, one_hot) for one_hot in np.eye(len(anchors))])


def unaided_forecasts(
    noises: Mapping[float, Noise],
    clean: RunScores,
    score_displaced: Callable[[Noise], RunScores],
) -> dict[float, RunScores]:
    """By level, from the displacement alone. `score_displaced` scores the clean model's predictions under a noise."""
    unaided = {}
    for level, noise in noises.items():
        result = score_displaced(noise) if noise.displaces else clean
        unaided[level] = result._replace(level=level)
    return unaided


def anchored(noise: Noise, unaided: Mapping[float, RunScores], trained: Mapping[float, RunScores]) -> list[Forecast]:
    """A forecast at each level of `unaided`, which passes through every trained level."""
    anchors = sorted(trained)
    trained_at_anchors = [trained[anchor] for anchor in anchors]
    unaided_at_anchors = [unaided[anchor] for anchor in anchors]
    forecasts = []
    for level, displaced in sorted(unaided.items()):
        # forecast = displaced + Σ share × (trained - unaided), over the anchors
        shares = anchor_weights(noise, level, anchors)
        parts = [displaced, *trained_at_anchors, *unaided_at_anchors]
        weights = [1, *shares, *-shares]
        scores = weighted([part.scores for part in parts], weights)
        replicates = None
        if all(part.replicates for part in parts):
            replicates = weighted([part.replicates for part in parts], weights)
        forecasts.append(Forecast(RunScores(level, displaced.seed, scores, replicates), displaced))
    return forecasts


def weighted(parts: Sequence[Any], weights: Sequence[float]) -> Any:
    """A weighted sum of scores, or of mappings of them, kept between 0 and 1. What one part lacks, the sum lacks."""
    if any(part is None for part in parts):
        return None
    if isinstance(parts[0], dict):
        return {key: weighted([part.get(key) for part in parts], weights) for key in parts[0]}
    total = np.clip(np.tensordot(weights, parts, 1), 0, 1)
    return total if total.ndim else round(float(total), DECIMALS)


def mean_scores(results: Sequence[RunScores]) -> Scores:
    return weighted([result.scores for result in results], [1 / len(results)] * len(results))
