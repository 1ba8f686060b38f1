"""How far a model's edges can move, outward and inward, before it has lost an allowance of its AP. By forecast."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from noisekit.analysis import UNLEARNT_AP
from noisekit.analysis.audit.acceptance.sheet import SHAPES, Allowance, Shape
from noisekit.analysis.audit.acceptance.sides import sides_of
from noisekit.analysis.forecast import Displacer
from noisekit.data.annotations import Annotations, box_areas
from noisekit.data.detections import Detections
from noisekit.data.polygons import Floats
from noisekit.evaluate import bootstrap
from noisekit.noise import Draws, Noise, moves

VERSION = 1  # raise it when allowances change: a sweep then works its stored ones out again
STEPS = (0.005, 0.01, 0.02, 0.04, 0.08)  # of a side
LEAST_SIDE = 32  # px: a model's own error does not shrink with objects that are smaller
MOST_IMAGES = 1000
REPLICATES = 100
AP = bootstrap.METRICS.index("AP")
SPENT = 0.8  # of an allowance. The rest is for errors that fall on the classes that a model is best at


@dataclass(frozen=True)
class _Probe(Noise):
    """Every edge moves by the share `level` of its object's side: outward for a `direction` of 1, inward for -1."""

    direction: int
    least_side: float

    name = "probe"
    version = VERSION

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        return self.expected(labels)

    def expected(self, labels: Annotations) -> Annotations:
        def distances(kind: Shape) -> Floats:
            return self.direction * self.level * np.maximum(sides_of(labels, kind), self.least_side)

        grown = moves.grow_masks(labels, distances("mask")[:, 0]) if labels.has_mask.any() else labels
        return moves.move_edges(grown, distances("box"))


def allowances_for(truth: Annotations, detections: Detections, keep: float) -> list[Allowance]:
    """For boxes, and for masks if the model has them. None for a model that has not learnt, or on too few images."""
    truth, detections = _some_images(truth, detections)
    objects = truth.take(~truth.crowd)
    if len(np.unique(objects.image)) < bootstrap.FEWEST_IMAGES:
        return []
    least_side = round(float(np.clip(np.sqrt(np.median(box_areas(objects.boxes))), 1, LEAST_SIDE)), 1)
    displacer = Displacer(truth, detections)
    # The first replicate is the test set as it is.
    weights = np.insert(bootstrap.draw_weights(len(truth.images), REPLICATES), 0, 1, axis=1)

    def ap_at(step: float, direction: int) -> dict[Shape, Floats]:
        """(classes, R)"""
        moved = displacer.displaced(_Probe(step, direction, least_side))
        tables = bootstrap.resample(truth, moved, weights)
        return {kind: tables[kind][len(bootstrap.METRICS) :].astype(float) for kind in SHAPES if kind in tables}

    widening = bootstrap.widening(truth)
    unmoved = ap_at(0, 1)
    can_be_judged = [kind for kind in unmoved if np.isfinite(widening[kind][AP])]
    clean = {kind: unmoved[kind] for kind in can_be_judged if np.nanmean(unmoved[kind][:, 0]) >= UNLEARNT_AP}
    loss = round(1 - keep, 10)

    def tolerated(direction: int) -> dict[Shape, float]:
        """Where the loss may reach what can be spent, with 95% confidence over test sets."""
        crossings: dict[Shape, float] = {}
        before = dict.fromkeys(clean, 0.0)
        for last, step in zip((0, *STEPS), STEPS, strict=False):
            moved = ap_at(step, direction)
            for kind in clean.keys() - crossings.keys():
                # What one class gains makes up for no other's loss, since a delivery may err in just the others.
                lost = np.nansum(np.maximum(clean[kind] - moved[kind], 0), axis=0)
                losses = lost / np.maximum(np.nansum(clean[kind], axis=0), 1e-9)
                most = losses[0] + ndtri(0.95) * widening[kind][AP] * np.nanstd(losses[1:])
                if most > SPENT * loss:
                    crossings[kind] = float(np.interp(SPENT * loss, [before[kind], most], [last, step]))
                before[kind] = max(most, 0)
            if len(crossings) == len(clean):
                break
        return {kind: float(f"{crossings.get(kind, STEPS[-1]):.3g}") for kind in clean}

    outward = tolerated(1)
    inward = tolerated(-1)
    return [Allowance(kind, loss, outward[kind], inward[kind], least_side) for kind in clean]


def _some_images(truth: Annotations, detections: Detections) -> tuple[Annotations, Detections]:
    """More would take longer, and hardly narrow the margin."""
    if len(truth.images) <= MOST_IMAGES:
        return truth, detections
    kept = np.random.RandomState(0).permutation(len(truth.images)) < MOST_IMAGES
    detections = detections.take(kept[detections.image])
    return truth.with_images(kept), replace(detections, image=(np.cumsum(kept) - 1)[detections.image])
