"""AP on test sets drawn again from the test images, with replacement.

A replicate weighs each image by how often it was drawn, which scores as COCO would on that many copies. The draws
depend only on the number of images, so that all models on one test set are compared on the same replicates.
"""

import numpy as np
from numpy.typing import NDArray

from noisekit.data.annotations import Annotations
from noisekit.data.detections import Detections
from noisekit.data.polygons import Bools
from noisekit.evaluate.coco import subjects
from noisekit.evaluate.matching import AREAS, HIT, IOUS, UNMATCHED, match
from noisekit.evaluate.scores import Kind

REPLICATES = 1000
METRICS = ("AP", "AP50", "AP75", "APs", "APm", "APl")  # the rows of a result; each class's AP follows them
RECALLS = np.linspace(0, 1, 101)
WIDTH = 2**22  # detections × replicates at once

Table = NDArray[np.float32]
Counts = NDArray[np.int32]


def draw_weights(images: int, replicates: int = REPLICATES) -> Counts:
    """(images, R)"""
    random = np.random.RandomState(0)  # NumPy keeps this stream the same in every version
    draws = (np.bincount(random.randint(images, size=images), minlength=images) for _ in range(replicates))
    return np.stack(list(draws), axis=1).astype(np.int32)


def resample(truth: Annotations, detections: Detections, weights: Counts) -> dict[Kind, Table]:
    """(len(METRICS) + classes, R) scores, which are NaN where a replicate lacks the objects for one."""
    tables = {}
    for kind, subject in subjects(truth, detections).items():
        found, outcome, in_range, wanted = match(subject, kind)
        ends = np.searchsorted(found.label, np.arange(len(truth.classes) + 1))
        ap = np.full((len(truth.classes), len(AREAS), len(IOUS), weights.shape[1]), np.nan, np.float32)
        for label in np.unique(truth.label):
            own, step = slice(*ends[label : label + 2]), WIDTH // max(1, ends[label + 1] - ends[label]) + 1
            for area in range(len(AREAS)):
                totals = weights[truth.image[(truth.label == label) & wanted[:, area]]].sum(axis=0)
                used = in_range[own, area] | outcome[own, area].any(axis=1)
                columns = found.image[own][used], outcome[own, area][used], in_range[own, area][used]
                for first in range(0, len(totals) if totals.any() else 0, step):
                    some = slice(first, first + step)
                    ap[label, area, :, some] = _ap(weights[columns[0], some], *columns[1:], totals[some])
        overall = np.ma.masked_invalid(ap).mean(axis=0).filled(np.nan)
        rows = [overall[0].mean(axis=0), *overall[0, [0, 5]], *overall[1:].mean(axis=1), *ap[:, 0].mean(axis=1)]
        tables[kind] = np.array(rows, np.float32)
    return tables


def _running(rows: NDArray, operation: np.ufunc = np.add) -> NDArray:
    """Accumulate in place, down the rows. NumPy's own goes column by column, which is several times slower."""
    for previous, row in zip(rows, rows[1:], strict=False):  # noqa: RUF007
        operation(previous, row, out=row)
    return rows


def _ap(weights: Counts, outcome: NDArray[np.int8], in_range: Bools, totals: Counts) -> Table:
    """(T, R) for one class and size, from (D, R) weights, (D, T) outcomes, and (R,) objects to be found."""
    distinct, which = np.unique(totals, return_inverse=True)
    # For each number of objects and of hits, how many of COCO's recall levels have been reached.
    reached = np.searchsorted(RECALLS, np.arange(distinct[-1] + 1) / distinct.clip(1)[:, None], "right").astype(
        np.float32
    )
    starts = (which * reached.shape[1]).astype(np.int32)
    if_unmatched = _running(weights * in_range[:, None])
    ap = np.zeros((len(IOUS), len(totals)), np.float32)
    for threshold, own in enumerate(outcome.T):
        if not len(hits := np.flatnonzero(own == HIT)):
            continue
        counted = if_unmatched[hits]
        # Most detections count, matched or not. These few do only one way.
        change = (own == HIT).astype(np.int32) - in_range * (own != UNMATCHED)
        if len(odd := np.flatnonzero(change)):
            changes = _running(weights[odd] * change[odd, None])
            later = hits >= odd[0]
            counted[later] += changes[np.searchsorted(odd, hits[later], "right") - 1]
        found = _running(weights[hits])
        precision = found.astype(np.float32) / np.maximum(counted, 1, out=counted).astype(np.float32)
        _running(precision[::-1], np.maximum)
        levels = reached.take(np.add(found, starts, out=found))
        ap[threshold] = precision[0] * levels[0] + np.einsum("dr,dr->r", precision[1:], levels[1:] - levels[:-1])
    return np.where(totals > 0, ap / len(RECALLS), np.nan)
