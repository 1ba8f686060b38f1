"""The sample of an audit's errors that `replay` noise draws from."""

import math
from typing import Any

import numpy as np

from noisekit.analysis.audit.pairs import Comparison, Pairs
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats
from noisekit.noise.base import DECIMALS
from noisekit.noise.replay import Errors

KEPT_ERRORS = 5000  # objects


def errors_of(comparison: Comparison) -> Errors:
    return Errors(matched=_matched(comparison.matched), fates=_fates(comparison))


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
    """Rows chosen at random, in their order."""
    chosen = np.random.RandomState(0).permutation(len(table))[:KEPT_ERRORS]
    return table[np.sort(chosen)].round(DECIMALS).tolist()
