"""Which labels a refiner takes, and how many it needs to learn from."""

import numpy as np

from noisekit.data.annotations import Annotations, clip_boxes, corners
from noisekit.data.polygons import Bools

MIN_SIDE = 1.0  # px
MIN_TRUSTED_BOXES, MIN_TRUSTED_IMAGES = 20, 4


def refinable(labels: Annotations) -> Bools:
    """(N,) all but crowds, and boxes with next to nothing in the image."""
    return ~labels.crowd & (clip_boxes(labels.boxes, labels.sizes)[:, 2:] >= MIN_SIDE).all(axis=1)


def on_border(labels: Annotations) -> Bools:
    """(N, 4) whether each edge lies on its image's."""
    edges = corners(labels.boxes)
    return np.hstack([edges[:, :2] <= 0.01, edges[:, 2:] >= labels.sizes - 0.01])


def too_few(labels: Annotations) -> str | None:
    """Why these trusted labels cannot train a refiner, if they cannot."""
    images = labels.image[refinable(labels)]
    if len(images) >= MIN_TRUSTED_BOXES and len(set(images)) >= MIN_TRUSTED_IMAGES:
        return None
    return (
        f"there are {len(images)} trusted boxes in {len(set(images))} images, and a refiner needs at least "
        f"{MIN_TRUSTED_BOXES} in {MIN_TRUSTED_IMAGES}. A few hundred do well."
    )
