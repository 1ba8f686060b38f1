"""Where a pixel of the original images is not one thing, or is too little of what the model sees."""

import numpy as np

from noisekit.data.annotations import Annotations, box_areas
from noisekit.noise import Noise

MIXED = 2  # times as long a side in the larger images as in the smaller
TAILS = (0.05, 0.95)  # of the objects, by their image's size
SPECK = 8  # px at the model: an object under this across is rarely found
MANY_SPECKS = 0.25  # of the objects


def mixed_sizes(labels: Annotations, noise: Noise) -> list[str]:
    """A sentence if figures in pixels pool images of very different sizes."""
    if not (len(labels) and noise.suffix == " px"):
        return []
    smaller, larger = np.quantile(labels.sizes.max(axis=1), TAILS, method="nearest")
    if larger < MIXED * smaller:
        return []
    return [
        f"The images differ in size, from {smaller:,.0f} to {larger:,.0f} px on the longer side, so a pixel is "
        f"{larger / smaller:.2g} times as large a share of the small ones. Figures in pixels hold only for this mix: "
        "they are too lax for the small images. For a limit, take each size of image on its own."
    ]


def specks(labels: Annotations, image_size: tuple[int, int] | None) -> list[str]:
    """A sentence if many objects all but vanish when images are resized to within `image_size`."""
    objects = labels.take(~labels.crowd)
    if not (len(objects) and image_size):
        return []
    scale = np.minimum(max(image_size) / objects.sizes.max(axis=1), min(image_size) / objects.sizes.min(axis=1))
    across = scale * np.sqrt(box_areas(objects.boxes))
    share = (across < SPECK).mean()
    if share < MANY_SPECKS:
        return []
    return [
        f"{share:.0%} of the objects reach the model under {SPECK} px across (the median is {np.median(across):.2g} "
        f"px), as the recipe resizes images to {np.median(scale):.0%} of their width. It can hardly find those, "
        "so the figures say little of them. Raise recipe.image_size, or cut the images into tiles."
    ]
