"""The sample of an audit's errors that `replay` noise draws from."""

import math
from typing import Any

import numpy as np

from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats, Ints
from noisekit.noise.base import DECIMALS
from noisekit.noise.replay import Errors

KEPT_ERRORS = 5000  # objects


def errors_of(comparison: Comparison) -> Errors:
    matched = comparison.matched.first
    by_fate = np.concatenate([matched.label, comparison.missing.label, comparison.relabelled.first.label])
    return Errors(
        matched=_matched(comparison.matched),
        fates=_fates(comparison),
        classes=matched.classes,
        matched_labels=tuple(matched.label[_kept_rows(len(matched))].tolist()),
        fate_labels=tuple(by_fate[_kept_rows(len(by_fate))].tolist()),
    )


def _matched(pairs: Pairs) -> tuple[Any, ...]:
    table = np.column_stack([pairs.first.boxes[:, 2:], pairs.edges, pairs.masks.bias, pairs.masks.distance])
    rows: list[tuple[float | None, ...]] = []
    for *size_and_edges, mask_bias, mask_distance in _sample(table):
        if math.isnan(mask_bias):
            rows.append((*size_and_edges, None, None))
        else:
            rows.append((*size_and_edges, mask_bias, mask_distance))
    return tuple(rows)


def _fates(comparison: Comparison) -> tuple[tuple[float, float, bool, bool], ...]:
    table = np.vstack(
        [
            _with_fate(comparison.matched.first),
            _with_fate(comparison.missing, missing=True),
            _with_fate(comparison.relabelled.first, relabelled=True),
        ]
    )
    return tuple(
        (width, height, bool(missing), bool(relabelled)) for width, height, missing, relabelled in _sample(table)
    )


def _with_fate(labels: Annotations, *, missing: bool = False, relabelled: bool = False) -> Floats:
    """(N, 4) width, height, and the two flags."""
    return np.hstack([labels.boxes[:, 2:], np.tile((missing, relabelled), (len(labels), 1))])


def _sample(table: Floats) -> list[list[float]]:
    return table[_kept_rows(len(table))].round(DECIMALS).tolist()


def _kept_rows(count: int) -> Ints:
    """Chosen at random, in their order."""
    return np.sort(np.random.RandomState(0).permutation(count)[:KEPT_ERRORS])
