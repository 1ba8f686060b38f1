"""Outlines drawn with fewer clicks."""

from dataclasses import dataclass

import shapely

from noisekit.data.annotations import Annotations
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws


@dataclass(frozen=True)
class Simplify(Noise):
    """Douglas and Peucker's simplification, with a tolerance of `level` pixels. Boxes stay."""

    name = "simplify"
    version = 1
    unit = "pixel"
    suffix = " px"
    axis = "Simplification tolerance (px)"
    description = (
        "Simplify noise drops the corners of each outline that lie within the level, in pixels, of a straight "
        "line, like an annotator who saves clicks. Boxes stay as they are."
    )
    changes = ("segmentation",)
    untangles = True

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        merged = shapely.buffer(labels.shapes(), 0)  # parts that overlap are simplified as one
        return labels.with_shapes(shapely.simplify(merged, self.level))
