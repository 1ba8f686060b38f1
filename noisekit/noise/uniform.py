"""Uniform noise (Agnew et al. 2023, Eq. 1)."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from noisekit.data import geometry, masks
from noisekit.data.annotations import Annotations
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws

QUARTER_CIRCLE_SEGMENTS = 8  # within 0.11 px of the true arc at φ = 10


@dataclass(frozen=True)
class Uniform(Noise):
    """Every edge moves outward by φ = `level` pixels.

    The box becomes (x - φ, y - φ, w + 2φ, h + 2φ), and the mask is buffered by φ with round joins.
    """

    version = 1
    unit = "pixel"
    axis = "Uniform noise (px)"
    description = (
        "Uniform noise moves every edge of every box and mask outward by the same number of pixels, "
        "like an annotator who always leaves a margin."
    )
    untangles = True

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        phi = self.level
        shapes = geometry.to_shapes(labels.polygons)
        shapes[labels.rle_rows] = masks.trace(labels.rles[labels.rle_rows])
        grown = geometry.clip_shapes(shapely.buffer(shapes, phi, quad_segs=QUARTER_CIRCLE_SEGMENTS), labels.sizes)
        boxes = labels.boxes + np.array([-phi, -phi, 2 * phi, 2 * phi])
        return replace(labels.with_masks(geometry.from_shapes(grown)), boxes=boxes)
