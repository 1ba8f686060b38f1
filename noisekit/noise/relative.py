"""Box noise in proportion to the box (Bär et al. 2023)."""

from dataclasses import dataclass, replace

import numpy as np

from noisekit.data.annotations import Annotations, corners, from_corners
from noisekit.noise.base import Noise
from noisekit.noise.draws import Draws


@dataclass(frozen=True)
class Relative(Noise):
    """Each edge of a box moves on its own by U(-ε/2, ε/2) times the box's side; ε = `level`. Masks stay."""

    name = "relative"
    version = 1
    unit = "0.1"
    unit_level = 0.1
    axis = "Relative noise ε"
    description = (
        "Relative noise moves each edge of each box in or out at random, by up to ε/2 of the box's side, "
        "like a tool that draws boxes by itself. Masks stay as they are."
    )
    changes = ("bbox",)
    max_level = 0.9  # at 1, opposite edges may meet

    def apply(self, labels: Annotations, draws: Draws) -> Annotations:
        left_top = draws.uniform("edges", labels.position, 0)
        right_bottom = draws.uniform("edges", labels.position, 1)
        shares = np.vstack([left_top, right_bottom]).T - 0.5  # (N, 4)
        moves = self.level * shares * np.tile(labels.boxes[:, 2:], 2)
        return replace(labels, boxes=from_corners(corners(labels.boxes) + moves))
