"""The polygons of many objects, as three flat arrays."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def starts_of(sizes: Ints | Bools) -> Ints:
    """Where each of some consecutive runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """`arange(start, start + size)` for each pair, joined."""
    return np.repeat(starts - starts_of(sizes)[:-1], sizes) + np.arange(sizes.sum())


def partners(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Every pair of an index into `first` and one into `second` whose keys are equal, in order."""
    order = np.argsort(second, kind="stable")
    sorted_keys = second[order]
    starts = np.searchsorted(sorted_keys, first, "left")
    counts = np.searchsorted(sorted_keys, first, "right") - starts
    return np.repeat(np.arange(len(first)), counts), order[ranges(starts, counts)]


class _Edges(NamedTuple):
    """The edge from each vertex to the next, relative to its ring's first vertex."""

    start: Floats  # (V, 2)
    end: Floats  # (V, 2)
    cross: Floats  # (V,) the cross product of the two


@dataclass(frozen=True, eq=False)
class Polygons:
    """N objects, made of R rings, made of V vertices.

    As in COCO, an object is the union of its rings, and a ring is filled by the even-odd rule. A ring has
    three or more vertices and does not repeat its first. An object may have no ring.
    """

    xy: Floats  # (V, 2)
    ring_sizes: Ints  # (R,) vertices in each ring
    ring_counts: Ints  # (N,) rings in each object

    @classmethod
    def from_lists(cls, objects: Iterable[Sequence[list[float]]]) -> Self:
        """From COCO's form: for each object, its rings as [x0, y0, x1, y1, ...]."""
        coordinates = array("d")
        ring_sizes = []
        ring_counts = []
        for rings in objects:
            ring_counts.append(len(rings))
            for ring in rings:
                coordinates.fromlist(ring)
                ring_sizes.append(len(ring) // 2)
        xy = np.frombuffer(coordinates).reshape(-1, 2)
        return cls(xy, np.array(ring_sizes, np.int64), np.array(ring_counts, np.int64))

    @classmethod
    def empty(cls, objects: int) -> Self:
        return cls(np.zeros((0, 2)), np.zeros(0, np.int64), np.zeros(objects, np.int64))

    def to_lists(self) -> list[list[list[float]]]:
        flat = self.xy.ravel()
        rings = [flat[start:end].tolist() for start, end in pairwise((2 * self.ring_starts).tolist())]
        return [rings[start:end] for start, end in pairwise(self.object_starts.tolist())]

    def __len__(self) -> int:
        return len(self.ring_counts)

    @cached_property
    def ring_starts(self) -> Ints:
        """(R + 1,) offsets into the vertices."""
        return starts_of(self.ring_sizes)

    @cached_property
    def object_starts(self) -> Ints:
        """(N + 1,) offsets into the rings."""
        return starts_of(self.ring_counts)

    @cached_property
    def ring_owner(self) -> Ints:
        """(R,) the object of each ring."""
        return np.repeat(np.arange(len(self)), self.ring_counts)

    @cached_property
    def vertex_counts(self) -> Ints:
        """(N,) vertices in each object."""
        return np.diff(self.ring_starts[self.object_starts])

    def take(self, rows: Ints) -> Polygons:
        rings = ranges(self.object_starts[rows], self.ring_counts[rows])
        ring_sizes = self.ring_sizes[rings]
        vertices = ranges(self.ring_starts[rings], ring_sizes)
        return Polygons(self.xy.take(vertices, axis=0), ring_sizes, self.ring_counts[rows])

    def put(self, rows: Ints, other: Polygons) -> Polygons:
        """A copy in which the objects at `rows` are those of `other`."""
        if not len(rows):
            return self
        both = Polygons(
            np.concatenate([self.xy, other.xy]),
            np.concatenate([self.ring_sizes, other.ring_sizes]),
            np.concatenate([self.ring_counts, other.ring_counts]),
        )
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(other))
        return both.take(order)

    def with_xy(self, xy: Floats) -> Polygons:
        return Polygons(xy, self.ring_sizes, self.ring_counts)

    def bounds(self) -> Floats:
        """(N, 4) left, top, right and bottom; zeros for an object without rings."""
        has_rings = self.ring_counts > 0
        first_rings = self.object_starts[:-1][has_rings]
        starts = self.ring_starts[first_rings]
        bounds = np.zeros((len(self), 4))
        bounds[has_rings] = np.hstack([np.minimum.reduceat(self.xy, starts), np.maximum.reduceat(self.xy, starts)])
        return bounds

    def shoelace_areas(self) -> Floats:
        """(N,) COCO's own `area`: the sum of the rings' areas, blind to crossings and overlaps."""
        cross = self._edges().cross
        ring_areas = np.abs(np.add.reduceat(cross, self.ring_starts[:-1])) / 2
        return np.bincount(self.ring_owner, ring_areas, len(self)).astype(np.float64)

    def centroids(self) -> Floats:
        """(R, 2) area centroids. A ring whose signed area cancels has none, and gets its vertices' mean."""
        starts = self.ring_starts[:-1]
        edges = self._edges()
        with np.errstate(divide="ignore", invalid="ignore"):
            moments = np.add.reduceat((edges.start + edges.end) * edges.cross[:, None], starts)
            twice_areas = np.add.reduceat(edges.cross, starts)
            centroids = moments / (3 * twice_areas)[:, None]
        top_left = np.minimum.reduceat(edges.start, starts)
        bottom_right = np.maximum.reduceat(edges.start, starts)
        in_bounds = ((centroids >= top_left) & (centroids <= bottom_right)).all(axis=1, keepdims=True)
        means = np.add.reduceat(edges.start, starts) / self.ring_sizes[:, None]
        return np.where(in_bounds, centroids, means) + self.xy[starts]

    def _edges(self) -> _Edges:
        first_vertices = self.xy[self.ring_starts[:-1]]
        start = self.xy - np.repeat(first_vertices, self.ring_sizes, axis=0)
        end = np.roll(start, -1, axis=0)  # every ring starts at (0, 0), so this closes each of them
        cross = start[:, 0] * end[:, 1] - end[:, 0] * start[:, 1]
        return _Edges(start, end, cross)
