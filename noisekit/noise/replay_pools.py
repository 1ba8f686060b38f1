"""Which audited objects an object takes its errors from: those of about its size, and of its class if that differs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Bools, Floats, Ints
from noisekit.noise.draws import Draws

NEIGHBOURS = 16  # audited objects, of which one gives an object its error
MANY_NEIGHBOURS = 128
JITTER = 0.01  # of the logarithm of a side
SURE_GAIN = 2  # standard errors
CHANCE = 0.005  # at most, that a class's count of some fate came about by chance


@dataclass(frozen=True, eq=False)
class Pool:
    """R audited objects."""

    sides: Floats  # (R, 2) width and height
    values: Floats  # (R, V)
    many: int = MANY_NEIGHBOURS  # neighbours, for a typical value

    def take(self, rows: Ints | Bools) -> Pool:
        return Pool(self.sides[rows], self.values[rows])

    def near(self, sides: Floats, position: Ints, count: int) -> Floats:
        """(N, K, V) the values of the objects whose sizes are most like these."""
        from scipy.spatial import KDTree

        tree = KDTree(_log_sizes(self.sides, np.arange(len(self.sides))))
        ranks = range(1, min(count, len(self.sides)) + 1)
        _, rows = tree.query(_log_sizes(sides, position), ranks)
        return self.values[rows]

    def others(self) -> Floats:
        """(R, K, V) the values of each object's neighbours, without its own."""
        return self.near(self.sides, np.arange(len(self.sides)), NEIGHBOURS + 1)[:, 1:]


def _log_sizes(sides: Floats, position: Ints) -> Floats:
    """(N, 2), with equal sizes told apart by a fixed jitter."""
    return np.log1p(sides) + JITTER * Draws(0).normal("ties", position).T


Differs = Callable[[Pool, Floats], bool]  # from a class, and (R, K, V) values of its neighbours of any class


@dataclass(frozen=True, eq=False)
class Pools:
    everything: Pool  # for a class that was not audited
    by_class: dict[str, Pool] = field(default_factory=dict)

    @classmethod
    def of(cls, everything: Pool, label: Ints, classes: tuple[str, ...], differs: Differs) -> Pools:
        """A class that differs has a pool of its own, and the others share one. Without `classes`, all do."""
        if not classes or len(label) < 2:
            return cls(everything)
        neighbours = everything.others()
        by_class = {}
        is_usual = np.ones(len(label), bool)
        for number in np.flatnonzero(np.bincount(label) > 1):
            rows = np.flatnonzero(label == number)
            pool = everything.take(rows)
            if differs(pool, neighbours[rows]):
                # Fewer neighbours, so that errors still follow size within the class.
                many = int(np.clip(len(rows) // 4, NEIGHBOURS, MANY_NEIGHBOURS))
                by_class[classes[number]] = Pool(pool.sides, pool.values, many)
                is_usual[rows] = False
        usual = everything.take(is_usual)
        return cls(everything, by_class | {classes[number]: usual for number in np.unique(label[is_usual])})

    def mean(self, labels: Annotations) -> Floats:
        """(N, V) over each object's neighbours."""
        result = self._blank(labels)
        for pool, rows in self._needed(labels):
            result[rows] = pool.near(labels.boxes[rows, 2:], labels.position[rows], NEIGHBOURS).mean(axis=1)
        return result

    def median(self, labels: Annotations) -> Floats:
        """(N, V) over many neighbours."""
        result = self._blank(labels)
        for pool, rows in self._needed(labels):
            result[rows] = np.median(pool.near(labels.boxes[rows, 2:], labels.position[rows], pool.many), axis=1)
        return result

    def drawn(self, labels: Annotations, which: Floats) -> Floats:
        """(N, V) of one neighbour, chosen by (N,) draws from 0 to 1."""
        result = self._blank(labels)
        for pool, rows in self._needed(labels):
            near = pool.near(labels.boxes[rows, 2:], labels.position[rows], NEIGHBOURS)
            result[rows] = near[np.arange(len(rows)), (which[rows] * near.shape[1]).astype(int)]
        return result

    def _blank(self, labels: Annotations) -> Floats:
        return np.empty((len(labels), self.everything.values.shape[1]))

    def _needed(self, labels: Annotations) -> Iterator[tuple[Pool, Ints]]:
        """Each pool that is needed, and the objects that draw from it."""
        numbers: dict[Pool, list[int]] = {}
        for number in np.unique(labels.label).tolist():
            numbers.setdefault(self.by_class.get(labels.classes[number], self.everything), []).append(number)
        for pool, served in numbers.items():
            yield pool, np.flatnonzero(np.isin(labels.label, served))


def errors_differ(pool: Pool, neighbours: Floats) -> bool:
    """Whether the rest of its class predicts each object's error surely better than neighbours of any class do."""
    gains = _miss(pool.values, neighbours) - _miss(pool.values, pool.others())
    return bool(gains.mean() > SURE_GAIN * gains.std(ddof=1) / np.sqrt(len(gains)) + 1e-9)


def _miss(values: Floats, predictions: Floats) -> Floats:
    """(R,) the continuous ranked probability score, which sees a wrong scatter as well as a wrong centre."""
    count = predictions.shape[1]
    ranks = 2 * np.arange(count) - count + 1
    half_gap = np.einsum("k,rkv->rv", ranks, np.sort(predictions, axis=1)) / max(1, count * (count - 1))
    return (np.abs(predictions - values[:, None]).mean(axis=1) - half_gap).mean(axis=1)


def fates_differ(pool: Pool, neighbours: Floats) -> bool:
    """Whether a class is left out, or relabelled, more or less often than objects of its sizes are."""
    from scipy.special import bdtr, bdtrc

    objects = len(pool.values)
    counts = pool.values.sum(axis=0).round()
    usual = neighbours.mean(axis=(0, 1)).clip(1 / (objects * neighbours.shape[1] + 1), 1)
    return bool(np.minimum(bdtr(counts, objects, usual), bdtrc(counts - 1, objects, usual)).min() < CHANCE)
