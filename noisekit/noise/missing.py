"""Objects that were never labelled."""

from dataclasses import dataclass

from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws


@dataclass(frozen=True)
class Missing(Noise):
    """Each object is left out with the probability `level`. One that is left out at a level is at all higher ones."""

    name = "missing"
    version = 1
    unit = "0.1"
    unit_level = 0.1
    axis = "Share of objects left out"
    description = "Missing noise leaves out a share of the objects at random, like an annotator who overlooks them."
    changes = ()
    max_level = 0.9

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        return leave_out(labels, self.level, draws)


def leave_out(labels: Annotations, chance: Floats | float, draws: Draws) -> Annotations:
    """`chance` is for all objects, or (N,) for each."""
    draw, _ = draws.uniform("missing", labels.position)
    return labels.take(draw >= chance)
