"""Which labels a refiner takes, and how many it needs to learn from."""

import numpy as np

from noisekit.data.annotations import Annotations, clip_boxes, corners
from noisekit.data.polygons import Bools

MIN_SIDE = 1.0  # px
BORDER_TOLERANCE = 0.01  # px
MIN_TRUSTED_BOXES = 20
MIN_TRUSTED_IMAGES = 4


def refinable(labels: Annotations) -> Bools:
    """(N,) all but crowds, and boxes with next to nothing in the image."""
    visible_sides = clip_boxes(labels.boxes, labels.sizes)[:, 2:]
    return ~labels.crowd & (visible_sides >= MIN_SIDE).all(axis=1)


def on_border(labels: Annotations) -> Bools:
    """(N, 4) whether each edge lies on its image's."""
    edges = corners(labels.boxes)
    return np.hstack([edges[:, :2] <= BORDER_TOLERANCE, edges[:, 2:] >= labels.sizes - BORDER_TOLERANCE])


def too_few(labels: Annotations) -> str | None:
    """Why these trusted labels cannot train a refiner, if they cannot."""
    image_of_box = labels.image[refinable(labels)]
    boxes = len(image_of_box)
    images = len(set(image_of_box))
    if boxes >= MIN_TRUSTED_BOXES and images >= MIN_TRUSTED_IMAGES:
        return None
    return (
        f"there are {boxes} trusted boxes in {images} images, and a refiner needs at least "
        f"{MIN_TRUSTED_BOXES} in {MIN_TRUSTED_IMAGES}. A few hundred do well."
    )
