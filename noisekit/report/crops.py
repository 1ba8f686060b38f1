"""A close-up of a photograph, with outlines drawn on it."""

import io
from collections.abc import Sequence

import numpy as np
import PIL.Image
import PIL.ImageDraw
import shapely
from numpy.typing import NDArray

from noisekit.data import geometry
from noisekit.data.annotations import Annotations, corners
from noisekit.data.polygons import Floats

SIDE = 280  # px, for a cell half as wide on a dense screen
OVERSAMPLE = 2
CLEAN, NOISED = (0, 229, 255), (255, 196, 0)
GROUND = (60, 60, 60)


def draw_crop(
    pixels: NDArray[np.uint8] | None,
    clean: Annotations | None,
    noised: Annotations | None,
    framed: Sequence[Annotations] = (),
) -> bytes:
    """A JPEG that has room for all the objects given. Those in `framed` are not drawn."""
    layers = [(labels, colour) for labels, colour in ((clean, CLEAN), (noised, NOISED)) if labels]
    bounds = np.vstack([corners(labels.boxes) for labels in (*framed, *(labels for labels, _ in layers))])
    low, high = bounds[:, :2].min(axis=0), bounds[:, 2:].max(axis=0)
    span = 1.2 * (high - low).max() + 4
    origin, side = (low + high - span) / 2, SIDE * OVERSAMPLE
    image = PIL.Image.new("RGB", (1, 1), GROUND) if pixels is None else PIL.Image.fromarray(pixels)
    canvas = image.transform(
        (side, side),
        PIL.Image.Transform.EXTENT,
        (*origin.tolist(), *(origin + span).tolist()),
        PIL.Image.Resampling.BICUBIC,
        fillcolor=GROUND,
    )
    pen = PIL.ImageDraw.Draw(canvas)
    for labels, colour in layers:
        box = corners(labels.boxes)[0][[0, 1, 2, 1, 2, 3, 0, 3, 0, 1]].reshape(-1, 2)
        for line, width in [(box, 3), *((ring, 5) for ring in _boundary(labels))]:
            pen.line(((line - origin) * side / span).ravel().tolist(), fill=colour, width=width, joint="curve")
    buffer = io.BytesIO()
    canvas.reduce(OVERSAMPLE).save(buffer, "JPEG", quality=88, subsampling=0)
    return buffer.getvalue()


def _boundary(labels: Annotations) -> list[Floats]:
    """The edges of the area that one object covers, which leaves out the slits to its holes."""
    area = shapely.buffer(geometry.to_shapes(labels.outlines()), 0)
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]
