"""Which images are worth comparing: those whose keypoints are most often each other's nearest.

Comparing every descriptor with every other would take an hour for 25,000 images. So they are sorted into cells
around about a thousand centres, and each is looked for in its nearest cells only.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from noisekit.data.polygons import Ints
from noisekit.datasets.copies.signatures import DESCRIPTOR_NORM, Signature

CANDIDATES = 3  # for each image
MIN_VOTES = 3
MIN_COSINE = 0.8  # of a descriptor and its nearest, for a vote
PROBES = 4  # cells in which each descriptor is looked for
BLOCK = 2**21  # products at once

Descriptors = NDArray[np.int8]  # whole numbers, so their products are exact, and the same on every machine


def candidates(
    queries: Sequence[Signature], targets: Sequence[Signature], query_groups: Ints, target_groups: Ints
) -> Ints:
    """(pairs, 2) queries and their likeliest copies among the targets of other groups, the likeliest pair first."""
    if not (queries and targets):
        return np.empty((0, 2), np.int64)
    sought, query_of = _descriptors(queries)
    known, target_of = _descriptors(targets)
    if not (len(sought) and len(known)):
        return np.empty((0, 2), np.int64)
    neighbours = _neighbours(sought, known, query_groups[query_of], target_groups[target_of])
    votes = np.concatenate([query_of[rows] * len(targets) + target_of[nearest] for rows, nearest in neighbours])
    keys, counts = np.unique(votes, return_counts=True)
    query, target = np.divmod(keys, len(targets))
    order = np.lexsort((-counts, query))
    place = np.arange(len(order)) - np.searchsorted(query[order], query[order])
    chosen = order[(place < CANDIDATES) & (counts[order] >= MIN_VOTES)]
    chosen = chosen[np.argsort(-counts[chosen], kind="stable")]
    return np.column_stack([query[chosen], target[chosen]])


def _descriptors(signatures: Sequence[Signature]) -> tuple[Descriptors, Ints]:
    """All descriptors, and the image of each."""
    parts = [signature.keypoints().descriptors for signature in signatures]
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def _neighbours(
    sought: Descriptors, known: Descriptors, sought_groups: Ints, known_groups: Ints
) -> Iterator[tuple[Ints, Ints]]:
    """Rows of `sought`, and for each the nearest known descriptor of another group in one cell, if that is near."""
    centres = _centres(known)
    members = _by_cell(_cells(known, centres, 1), len(centres))
    visitors = _by_cell(_cells(sought, centres, PROBES), len(centres))
    for columns, cell_rows in zip(members, visitors, strict=True):
        if not len(columns):
            continue
        cell = known[columns].astype(np.float32).T
        for rows in np.array_split(cell_rows, len(cell_rows) * len(columns) // BLOCK + 1):
            products = sought[rows].astype(np.float32) @ cell
            products[sought_groups[rows, None] == known_groups[columns]] = 0
            winners = products.argmax(axis=1)
            is_near = products[np.arange(len(rows)), winners] >= MIN_COSINE * DESCRIPTOR_NORM**2
            yield rows[is_near], columns[winners[is_near]]


def _centres(known: Descriptors) -> Descriptors:
    """A few rounds of spherical k-means, on a sample."""
    count = int(np.sqrt(len(known)))
    sample = known[np.random.RandomState(0).permutation(len(known))[: 32 * count]]
    centres = sample[:count]
    for _ in range(4):
        sums = np.zeros(centres.shape)
        np.add.at(sums, _cells(sample, centres, 1)[:, 0], sample)
        lengths = np.linalg.norm(sums, axis=1, keepdims=True).clip(1)
        centres = (sums * DESCRIPTOR_NORM / lengths).round().astype(np.int8)
    return centres


def _cells(descriptors: Descriptors, centres: Descriptors, count: int) -> Ints:
    """(descriptors, count) the nearest centres."""
    cells = np.empty((len(descriptors), count), np.int64)
    columns = centres.astype(np.float32).T
    step = BLOCK // len(centres)
    for start in range(0, len(descriptors), step):
        products = descriptors[start : start + step].astype(np.float32) @ columns
        for rank in range(count):
            winners = products.argmax(axis=1)
            cells[start : start + step, rank] = winners
            products[np.arange(len(winners)), winners] = -np.inf
    return cells


def _by_cell(cells: Ints, count: int) -> list[Ints]:
    """For each cell, the rows of `cells` that name it."""
    rows = np.argsort(cells.ravel(), kind="stable") // cells.shape[1]
    return np.split(rows, np.bincount(cells.ravel(), minlength=count).cumsum()[:-1])
