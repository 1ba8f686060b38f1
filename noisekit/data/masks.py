"""Masks as pixels: run-length encoding (RLE), drawing polygons, and tracing them back."""

from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import shapely
from hotcoco import mask as coco_mask
from numpy.typing import NDArray

from noisekit.data.geometry import Shapes, is_plain
from noisekit.data.polygons import Floats, Ints, Polygons, starts_of

Rle = dict[str, Any]  # COCO's compressed form: {"size": [height, width], "counts": str}
TRACED_AT_ONCE = 1024


def _as_text(rle: Any) -> Rle:
    return {"size": list(rle["size"]), "counts": rle["counts"].decode()}


def encode(pixels: NDArray[Any]) -> Rle:
    return _as_text(coco_mask.encode(np.asfortranarray(pixels, dtype=np.uint8)))


def decode(rle: Any) -> NDArray[np.uint8]:
    return coco_mask.decode(rle)


def compress(counts: list[int] | str, height: int, width: int) -> Rle:
    """Either of COCO's RLE forms as the compressed one. Raises ValueError if the runs do not fit."""
    rle: Any = {"size": [height, width], "counts": counts}
    return _as_text(coco_mask.merge([rle]))


def encode_patch(pixels: NDArray[np.bool_], x: int, y: int, width: int, height: int) -> Rle:
    """A mask that is empty outside the patch whose top-left pixel is (x, y)."""
    strip = np.zeros((pixels.shape[1], height), bool)
    strip[:, y : y + len(pixels)] = pixels.T
    changes = np.flatnonzero(np.diff(strip.ravel(), prepend=False, append=False)) + x * height
    return compress(
        np.diff(changes[changes < width * height], prepend=0, append=width * height).tolist(), height, width
    )


def draw(rings: Sequence[Sequence[float]], width: int, height: int) -> Rle:
    """The pixels that pycocotools draws for one object's rings."""
    if not rings:
        return compress([height * width], height, width)
    return _as_text(_drawn(rings, width, height))


def _drawn(rings: Sequence[Sequence[float]], width: int, height: int) -> Any:
    parts = [coco_mask.fr_poly(ring, height, width) for ring in rings]
    return parts[0] if len(parts) == 1 else coco_mask.merge(parts)


def draw_all(polygons: Polygons, sizes: Floats) -> list[Rle]:
    """Each object, on an image of its own (N, 2) width and height."""
    return [draw(rings, *size) for rings, size in zip(polygons.to_lists(), sizes.astype(int).tolist(), strict=True)]


def rle_areas(rles: Collection[Any]) -> Floats:
    return np.asarray(coco_mask.area(list(rles)), np.float64)


def rle_boxes(rles: Collection[Any]) -> Floats:
    return coco_mask.to_bbox(list(rles)).reshape(-1, 4)


def rle_ious(first: Collection[Any], second: Collection[Any], crowd: Iterable[bool] | None = None) -> Floats:
    """(N,) the IoU of each mask with its partner, as `box_iou` has it."""
    pairs = zip(first, second, repeat(False) if crowd is None else crowd, strict=False)
    return np.array([coco_mask.iou([one], [other], [is_crowd])[0][0] for one, other, is_crowd in pairs], np.float64)


def polygon_areas(polygons: Polygons, sizes: Floats) -> Floats:
    """(N,) the area that each object covers: exact for a plain ring, else a count of its pixels."""
    areas = polygons.shoelace_areas()
    tangled = np.flatnonzero(~is_plain(polygons) & (polygons.ring_counts > 0))
    objects = zip(polygons.take(tangled).to_lists(), sizes[tangled].astype(int).tolist(), strict=True)
    areas[tangled] = rle_areas([_drawn(rings, *size) for rings, size in objects])
    return areas


def trace(rles: Collection[Any]) -> Shapes:
    """(N,) shapes that, drawn again, give the masks' own pixels. Outlines run midway between pixel centres."""
    shapes, rles = np.full(len(rles), shapely.Polygon(), object), list(rles)
    boxes = rle_boxes(rles).astype(int)
    drawn = np.flatnonzero(boxes[:, 2])
    for start in range(0, len(drawn), TRACED_AT_ONCE):
        rows = drawn[start : start + TRACED_AT_ONCE]
        shapes[rows] = _shapes([_contours(rles[row], *boxes[row]) for row in rows])
    return shapes


def _contours(rle: Rle, x: int, y: int, width: int, height: int) -> tuple[Floats, Ints, Ints]:
    """Points, the size of each closed ring, and the number of rings in each part."""
    from contourpy import contour_generator

    pixels = np.zeros((height + 2, width + 2))
    pixels[1:-1, 1:-1] = decode(rle)[y : y + height, x : x + width]
    contours: Any = contour_generator(z=pixels, fill_type="ChunkCombinedOffsetOffset").filled(0.5, 2)
    (points,), (rings,), (parts,) = contours
    return points + np.array([x - 0.5, y - 0.5]), rings[1:] - rings[:-1], parts[1:] - parts[:-1]


def _shapes(contours: list[tuple[Floats, Ints, Ints]]) -> Shapes:
    """Without the points that lie on a straight line."""
    points, ring_sizes, part_sizes = map(np.concatenate, zip(*contours, strict=True))
    rings, steps = starts_of(ring_sizes), np.diff(points, axis=0)
    turns = np.r_[True, steps[:-1, 0] * steps[1:, 1] != steps[:-1, 1] * steps[1:, 0], True]
    turns[rings[:-1]] = turns[rings[1:] - 1] = True
    offsets = starts_of(turns)[rings], starts_of(part_sizes), starts_of(np.array([len(own[2]) for own in contours]))
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points[turns], offsets)
