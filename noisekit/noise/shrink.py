"""Uniform noise turned inward, which Agnew et al. left out."""

from dataclasses import dataclass

from noisekit.data.annotations import Annotations
from noisekit.noise import moves
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws


@dataclass(frozen=True)
class Shrink(Noise):
    """Every edge moves inward by φ = `level` pixels, but no object vanishes: a core of about a pixel stays."""

    name = "shrink"
    version = 1
    unit = "pixel"
    suffix = " px"
    axis = "Shrink noise (px)"
    description = (
        "Shrink noise moves every edge of every box and mask inward by the same number of pixels, "
        "like an annotator who always cuts into the object."
    )
    systematic = True
    untangles = True

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        return self.expected(labels)

    def expected(self, labels: Annotations) -> Annotations:
        return moves.move_edges(moves.grow_masks(labels, -self.level), -self.level)
