"""Random numbers that depend only on the seed and on what they are drawn for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noisekit.data.polygons import Floats, Ints
from noisekit.files import digest


@dataclass(frozen=True)
class Draws:
    """A counter-based generator: a draw is a hash of the seed, its purpose, its object and its index.

    So an object gets the same draws in any chunk, thread or subset, at any level, with any NumPy.
    """

    seed: int
    split: str = "train"

    def uniform(self, purpose: str, position: Ints, index: Ints | int = 0) -> Floats:
        """(2, M) independent draws from (0, 1), for M pairs of an object's position and an index within it."""
        return (self._halves(purpose, position, index) + 0.5) / 2**32

    def normal(self, purpose: str, position: Ints, index: Ints | int = 0) -> Floats:
        """The same from N(0, 1), by Box and Muller's method."""
        high, low = self._halves(purpose, position, index)
        angle = low * (2 * np.pi / 2**32)
        radius = np.sqrt(-2 * np.log((high + 0.5) / 2**32))
        return radius * np.stack([np.cos(angle), np.sin(angle)])

    def _halves(self, purpose: str, position: Ints, index: Ints | int) -> NDArray[np.uint32]:
        """(2, M) the high and the low half of 64 random bits."""
        key = np.uint64(int(digest([self.seed, self.split, purpose])[:16], 16))
        counter = (position.astype(np.uint64) << np.uint64(32)) + np.asarray(index, np.uint64)
        bits = _splitmix(_splitmix(counter) ^ key)
        high = (bits >> np.uint64(32)).astype(np.uint32)
        low = bits.astype(np.uint32)
        return np.stack([high, low])


def _splitmix(counter: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output for each step number."""
    bits = (counter + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
