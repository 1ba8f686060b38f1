"""A close-up of a photograph, with outlines drawn on it."""

import io
from collections.abc import Sequence
from typing import NamedTuple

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
CANVAS_SIDE = SIDE * OVERSAMPLE
BOX_LINE = 3  # px of the canvas
MASK_LINE = 5
ZOOM_OUT = 1.2  # the crop's side over the objects' longer one
PADDING = 4  # px of the photograph, on top of that
CLEAN = (0, 229, 255)
NOISED = (255, 196, 0)
GROUND = (60, 60, 60)


class _Square(NamedTuple):
    """The part of a photograph that is shown, in its pixels."""

    origin: Floats  # (2,) the top left corner
    side: float


def draw_crop(
    pixels: NDArray[np.uint8] | None,
    clean: Annotations | None,
    noised: Annotations | None,
    framed: Sequence[Annotations] = (),
) -> bytes:
    """A JPEG that has room for all the objects given. Those in `framed` are not drawn."""
    layers = [(labels, colour) for labels, colour in ((clean, CLEAN), (noised, NOISED)) if labels]
    drawn = [labels for labels, _ in layers]
    square = _square_around([*framed, *drawn])
    canvas = _enlarged(pixels, square)

    pen = PIL.ImageDraw.Draw(canvas)
    for labels, colour in layers:
        pen.line(_on_canvas(_box_ring(labels), square), fill=colour, width=BOX_LINE, joint="curve")
        for ring in _boundary(labels):
            pen.line(_on_canvas(ring, square), fill=colour, width=MASK_LINE, joint="curve")

    buffer = io.BytesIO()
    canvas.reduce(OVERSAMPLE).save(buffer, "JPEG", quality=88, subsampling=0)
    return buffer.getvalue()


def _square_around(objects: Sequence[Annotations]) -> _Square:
    bounds = np.vstack([corners(labels.boxes) for labels in objects])
    low = bounds[:, :2].min(axis=0)
    high = bounds[:, 2:].max(axis=0)
    side = ZOOM_OUT * (high - low).max() + PADDING
    return _Square(origin=(low + high - side) / 2, side=side)


def _enlarged(pixels: NDArray[np.uint8] | None, square: _Square) -> PIL.Image.Image:
    """Without a photograph, a plain ground."""
    image = PIL.Image.new("RGB", (1, 1), GROUND) if pixels is None else PIL.Image.fromarray(pixels)
    far_corner = square.origin + square.side
    return image.transform(
        (CANVAS_SIDE, CANVAS_SIDE),
        PIL.Image.Transform.EXTENT,
        (*square.origin.tolist(), *far_corner.tolist()),
        PIL.Image.Resampling.BICUBIC,
        fillcolor=GROUND,
    )


def _on_canvas(points: Floats, square: _Square) -> list[float]:
    """(P, 2) points of the photograph, as x, y, x, y and so on."""
    return ((points - square.origin) * CANVAS_SIDE / square.side).ravel().tolist()


def _box_ring(labels: Annotations) -> Floats:
    """(5, 2) the way around one object's box."""
    left, top, right, bottom = corners(labels.boxes)[0]
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)])


def _boundary(labels: Annotations) -> list[Floats]:
    """The edges of the area that one object covers, which leaves out the slits to its holes."""
    area = shapely.buffer(geometry.to_shapes(labels.outlines()), 0)
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(area))]
