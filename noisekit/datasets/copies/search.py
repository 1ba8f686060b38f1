"""Copies by look, within one set of images or between two."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from noisekit.data.polygons import Ints
from noisekit.datasets.copies.candidates import candidates
from noisekit.datasets.copies.comparison import is_copy
from noisekit.datasets.copies.signatures import Signature

ROUNDS = 8  # at most


def join_copies(signatures: Sequence[Signature], groups: Ints) -> Ints:
    """(N,) `groups`, with those joined that hold copies of one picture.

    An image's likeliest copies may all be in its new group, and hide others. So a group that grew is searched again.
    """
    sets = DisjointSet(groups.tolist())
    compared = set()
    seekers = np.arange(len(signatures))
    for _ in range(ROUNDS):
        pairs = candidates([signatures[image] for image in seekers.tolist()], signatures, groups[seekers], groups)
        joined = []
        for seeker, other in pairs.tolist():
            first, second = sorted([seekers[seeker], other])
            if (first, second) in compared or sets.connected(groups[first], groups[second]):
                continue
            compared.add((first, second))
            if is_copy(signatures[first], signatures[second]):
                sets.merge(groups[first], groups[second])
                joined.append(first)
        if not joined:
            break
        groups = np.array([sets[group] for group in groups.tolist()])
        seekers = np.flatnonzero(np.isin(groups, groups[joined]))
    return groups


def copies_between(first: Sequence[Signature], second: Sequence[Signature]) -> Ints:
    """(pairs, 2) images of `first` and their copies in `second`. An image that has some copies is in some pair.

    Copies of copies do not count here. Through them, the whole of a video would be a copy of its last frame.
    """
    pairs = _first_copies(first, second)
    unpaired = np.setdiff1d(np.arange(len(second)), pairs[:, 1])
    others = _first_copies([second[image] for image in unpaired.tolist()], first)
    return np.vstack([pairs, np.column_stack([others[:, 1], unpaired[others[:, 0]]])])


def _first_copies(queries: Sequence[Signature], targets: Sequence[Signature]) -> Ints:
    """(pairs, 2) each query that has a copy among the targets, and one such copy."""
    copies: dict[int, int] = {}
    pairs = candidates(queries, targets, np.zeros(len(queries), np.int64), np.ones(len(targets), np.int64))
    for query, target in pairs.tolist():
        if query not in copies and is_copy(queries[query], targets[target]):
            copies[query] = target
    return np.array(list(copies.items()), np.int64).reshape(-1, 2)
