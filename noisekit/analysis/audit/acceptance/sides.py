"""How far it is across an object, which is what an edge's error is large or small against."""

import numpy as np
import shapely

from noisekit.analysis.audit.acceptance.sheet import Shape
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Floats


def sides_of(labels: Annotations, kind: Shape) -> Floats:
    """In pixels: (N, 4) from each edge of a box to its opposite, or (N, 1) across a mask, and 0 without one.

    A mask's side is that of a square with as much area for its outline, so a thin mask has a short one.
    """
    if kind == "box":
        return np.tile(labels.boxes[:, 2:], 2)
    shapes = labels.shapes()
    sides = 4 * shapely.area(shapes) / np.maximum(shapely.length(shapes), 1)
    return np.nan_to_num(sides)[:, None]
