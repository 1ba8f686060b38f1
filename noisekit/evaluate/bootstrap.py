"""AP on test sets drawn again from the test images, with replacement.

A replicate weighs each image by how often it was drawn, which scores as COCO would on that many copies. The draws
depend only on the number of images, so that all models on one test set are compared on the same replicates.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from noisekit.data.annotations import SIZES, Annotations
from noisekit.data.detections import Detections
from noisekit.data.polygons import Bools, Ints
from noisekit.evaluate.coco import ALL, LARGE, MEDIUM, SMALL, THRESHOLDS
from noisekit.evaluate.kinds import KIND_TABLE, Kind, subjects
from noisekit.evaluate.matching import AREAS, HIT, IOUS, UNMATCHED, Matches, match

REPLICATES = 1000
FEWEST_IMAGES = 6  # that hold a score's objects; with fewer, even a widened interval covers too seldom
METRICS = ("AP", "AP50", "AP75", "APs", "APm", "APl")  # the rows of a result; each class's AP follows them
RECALLS = np.linspace(0, 1, 101)
WIDTH = 2**22  # detections × replicates at once

Table = NDArray[np.float32]
Counts = NDArray[np.int32]


def draw_weights(images: int, replicates: int = REPLICATES) -> Counts:
    """(images, R)"""
    random = np.random.RandomState(0)  # NumPy keeps this stream the same in every version
    draws = [np.bincount(random.randint(images, size=images), minlength=images) for _ in range(replicates)]
    return np.stack(draws, axis=1).astype(np.int32)


def resample(truth: Annotations, detections: Detections, weights: Counts) -> dict[Kind, Table]:
    """(len(METRICS) + classes, R) scores, which are NaN where a replicate lacks the objects for one."""
    tables = {}
    for kind, subject in subjects(truth, detections).items():
        tables[kind] = _summarise(_ap_by_class(subject.truth, match(subject, kind), weights))
    return tables


def widening(truth: Annotations) -> dict[Kind, Table]:
    """For each row of `resample`'s tables, by how much its replicates scatter too little. NaN: they tell nothing.

    Resampling a class's few images cannot show how it varies, and AP counts a rare class as much as a common one.
    So Bessel's correction is made for each class, by its share in the variance, and Student's for the images in all.
    """
    factors = {}
    for kind, row in KIND_TABLE.items():
        scored = ~truth.crowd & truth.has_mask if row.needs_masks else ~truth.crowd
        overall = _widening(truth, scored)
        by_size = [_widening(truth, scored & (truth.size_bins == size)) for size in range(len(SIZES))]
        by_class = [_widening(truth, scored & (truth.label == label)) for label in range(len(truth.classes))]
        factors[kind] = np.array([overall, overall, overall, *by_size, *by_class], np.float32)
    return factors


def _widening(truth: Annotations, chosen: Bools) -> float:
    images = len(np.unique(truth.image[chosen]))
    if images < FEWEST_IMAGES:
        return np.nan
    pairs = np.unique(truth.label[chosen] * len(truth.images) + truth.image[chosen])
    images_by_class = np.unique(pairs // len(truth.images), return_counts=True)[1]
    bessel = 1 + np.average(1 / images_by_class, weights=1 / images_by_class)
    return float(np.sqrt(bessel) * stdtrit(images - 1, 0.975) / ndtri(0.975))


def widened(tables: Mapping[Kind, Table], factors: Mapping[Kind, Table]) -> dict[Kind, Table]:
    """Each row's replicates, moved from their mean by its factor of `widening`."""
    wider = {}
    for kind, table in tables.items():
        mean = np.ma.masked_invalid(table).mean(axis=1, keepdims=True).filled(np.nan).astype(np.float32)
        wider[kind] = mean + factors[kind][:, None] * (table - mean)
    return wider


def row_of(metric: str, class_name: str | None, classes: Iterable[str]) -> int:
    """Where a score stands in a table of `resample`."""
    if class_name is None:
        return METRICS.index(metric)
    return len(METRICS) + list(classes).index(class_name)


def _ap_by_class(truth: Annotations, matches: Matches, weights: Counts) -> Table:
    """(classes, A, T, R)"""
    replicates = weights.shape[1]
    class_starts = np.searchsorted(matches.detections.label, np.arange(len(truth.classes) + 1))
    ap = np.full((len(truth.classes), len(AREAS), len(IOUS), replicates), np.nan, np.float32)
    for label in np.unique(truth.label):
        of_class = slice(class_starts[label], class_starts[label + 1])
        images = matches.detections.image[of_class]
        batch_size = WIDTH // max(1, len(images)) + 1
        for area in range(len(AREAS)):
            wanted = (truth.label == label) & matches.wanted[:, area]
            totals: NDArray[Any] = weights[truth.image[wanted]].sum(axis=0)
            if not totals.any():
                continue
            outcome = matches.outcome[of_class, area]
            in_range = matches.in_range[of_class, area]
            used = in_range | (outcome != UNMATCHED).any(axis=1)
            used_images = images[used]
            outcome = outcome[used]
            in_range = in_range[used]
            for first in range(0, replicates, batch_size):
                batch = slice(first, first + batch_size)
                ap[label, area, :, batch] = _ap(weights[used_images, batch], outcome, in_range, totals[batch])
    return ap


def _summarise(ap: Table) -> Table:
    """From (classes, A, T, R) to the rows of METRICS and of the classes."""
    overall = np.ma.masked_invalid(ap).mean(axis=0).filled(np.nan)  # (A, T, R)
    by_metric = {
        "AP": overall[ALL].mean(axis=0),
        "AP50": overall[ALL, THRESHOLDS.index("0.50")],
        "AP75": overall[ALL, THRESHOLDS.index("0.75")],
        "APs": overall[SMALL].mean(axis=0),
        "APm": overall[MEDIUM].mean(axis=0),
        "APl": overall[LARGE].mean(axis=0),
    }
    by_class = ap[:, ALL].mean(axis=1)
    return np.array([*(by_metric[metric] for metric in METRICS), *by_class], np.float32)


def _ap(weights: Counts, outcome: NDArray[np.int8], in_range: Bools, totals: Counts) -> Table:
    """(T, R) for one class and size, from (D, R) weights, (D, T) outcomes, and (R,) objects to be found."""
    levels_reached, offsets = _recall_lookup(totals)
    counted_if_unmatched = _running(weights * in_range[:, None])
    ap = np.zeros((len(IOUS), len(totals)), np.float32)
    for threshold, outcomes in enumerate(outcome.T):
        hits = np.flatnonzero(outcomes == HIT)
        if not len(hits):
            continue
        counted = counted_if_unmatched[hits]  # (H, R) detections so far, at each hit
        _correct_for_matches(counted, hits, weights, outcomes, in_range)
        true_positives = _running(weights[hits])
        precision = true_positives.astype(np.float32) / np.maximum(counted, 1, out=counted).astype(np.float32)
        _running(precision[::-1], np.maximum)  # COCO takes the best precision at this recall or a higher one
        levels = levels_reached.take(np.add(true_positives, offsets, out=true_positives))
        ap[threshold] = precision[0] * levels[0] + np.einsum("dr,dr->r", precision[1:], levels[1:] - levels[:-1])
    return np.where(totals > 0, ap / len(RECALLS), np.nan)


def _recall_lookup(totals: Counts) -> tuple[Table, Counts]:
    """How many of COCO's recall levels are reached, for each number of objects and of hits.

    Also (R,) where each replicate's row begins in the flattened table.
    """
    distinct_totals, row_of_replicate = np.unique(totals, return_inverse=True)
    recall = np.arange(distinct_totals[-1] + 1) / distinct_totals.clip(1)[:, None]
    levels_reached = np.searchsorted(RECALLS, recall, "right").astype(np.float32)
    return levels_reached, (row_of_replicate * levels_reached.shape[1]).astype(np.int32)


def _correct_for_matches(
    counted: Counts, hits: Ints, weights: Counts, outcomes: NDArray[np.int8], in_range: Bools
) -> None:
    """Most detections count, matched or not. A few do only one way, and this mends `counted` for them, in place."""
    counts = (outcomes == HIT) | (in_range & (outcomes == UNMATCHED))
    change = counts.astype(np.int32) - in_range.astype(np.int32)
    changed = np.flatnonzero(change)
    if len(changed):
        changes_so_far = _running(weights[changed] * change[changed, None])
        later = hits >= changed[0]
        counted[later] += changes_so_far[np.searchsorted(changed, hits[later], "right") - 1]


def _running(rows: NDArray, operation: np.ufunc = np.add) -> NDArray:
    """Accumulate in place, down the rows. NumPy's own goes column by column, which is several times slower."""
    for previous, row in pairwise(rows):
        operation(previous, row, out=row)
    return rows
