"""Uniform noise (Agnew et al. 2023, Eq. 1)."""

from dataclasses import dataclass

from noisekit.data.annotations import Annotations
from noisekit.noise import moves
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws


@dataclass(frozen=True)
class Uniform(Noise):
    """Every edge moves outward by φ = `level` pixels.

    The box becomes (x - φ, y - φ, w + 2φ, h + 2φ), and the mask is buffered by φ with round joins.
    """

    name = "uniform"
    version = 1
    unit = "pixel"
    suffix = " px"
    axis = "Uniform noise (px)"
    description = (
        "Uniform noise moves every edge of every box and mask outward by the same number of pixels, "
        "like an annotator who always leaves a margin."
    )
    systematic = True
    untangles = True

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        return self.expected(labels)

    def expected(self, labels: Annotations) -> Annotations:
        return moves.move_edges(moves.grow_masks(labels, self.level), self.level)
