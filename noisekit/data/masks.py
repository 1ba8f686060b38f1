"""Masks as pixels: run-length encoding (RLE), drawing polygons, and tracing them back."""

from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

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
    patch_height, patch_width = pixels.shape
    # An RLE runs down each column in turn. There is an empty pixel before the patch's columns, and one after them.
    flat = np.zeros(patch_width * height + 2, bool)
    flat[1:-1].reshape(patch_width, height)[:, y : y + patch_height] = pixels.T
    return from_changes(np.flatnonzero(flat[1:] != flat[:-1]) + x * height, width, height)


def from_changes(changes: Ints, width: int, height: int) -> Rle:
    """A mask from the pixels that differ from the one before, counted down each column in turn. It starts empty."""
    pixel_count = width * height
    runs = np.diff(np.concatenate([[0], changes[changes < pixel_count], [pixel_count]]))
    return compress(runs.tolist(), height, width)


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
    objects = zip(polygons.to_lists(), sizes.astype(int).tolist(), strict=True)
    return [draw(rings, width, height) for rings, (width, height) in objects]


def rle_areas(rles: Collection[Any]) -> Floats:
    return np.asarray(coco_mask.area(list(rles)), np.float64)


def rle_boxes(rles: Collection[Any]) -> Floats:
    return coco_mask.to_bbox(list(rles)).reshape(-1, 4)


def rle_ious(first: Collection[Any], second: Collection[Any], crowd: Iterable[bool] | None = None) -> Floats:
    """(N,) the IoU of each mask with its partner, as `box_iou` has it."""
    crowds = repeat(False) if crowd is None else crowd
    pairs = zip(first, second, crowds, strict=False)
    ious = [coco_mask.iou([mask], [partner], [is_crowd])[0][0] for mask, partner, is_crowd in pairs]
    return np.array(ious, np.float64)


def polygon_areas(polygons: Polygons, sizes: Floats) -> Floats:
    """(N,) the area that each object covers: exact for a plain ring, else a count of its pixels."""
    areas = polygons.shoelace_areas()
    tangled = np.flatnonzero(~is_plain(polygons) & (polygons.ring_counts > 0))
    objects = zip(polygons.take(tangled).to_lists(), sizes[tangled].astype(int).tolist(), strict=True)
    areas[tangled] = rle_areas([_drawn(rings, width, height) for rings, (width, height) in objects])
    return areas


def trace(rles: Collection[Any]) -> Shapes:
    """(N,) shapes that, drawn again, give the masks' own pixels. Outlines run midway between pixel centres."""
    rles = list(rles)
    shapes = np.full(len(rles), shapely.Polygon(), object)
    boxes = rle_boxes(rles).astype(int)
    not_empty = np.flatnonzero(boxes[:, 2])
    for start in range(0, len(not_empty), TRACED_AT_ONCE):
        rows = not_empty[start : start + TRACED_AT_ONCE]
        shapes[rows] = _shapes([_contours(rles[row], *boxes[row]) for row in rows])
    return shapes


class _Contours(NamedTuple):
    """One mask's P parts, made of R closed rings, made of V points."""

    points: Floats  # (V, 2)
    ring_sizes: Ints  # (R,) points in each ring
    part_sizes: Ints  # (P,) rings in each part


def _contours(rle: Rle, x: int, y: int, width: int, height: int) -> _Contours:
    """Of a mask that lies in the given box."""
    from contourpy import contour_generator

    padded = np.zeros((height + 2, width + 2))
    padded[1:-1, 1:-1] = decode(rle)[y : y + height, x : x + width]
    filled: Any = contour_generator(z=padded, fill_type="ChunkCombinedOffsetOffset").filled(0.5, 2)
    (points,), (ring_starts,), (part_starts,) = filled  # of the only chunk
    first_pixel_centre = np.array([x - 0.5, y - 0.5])
    return _Contours(
        points=points + first_pixel_centre,
        ring_sizes=ring_starts[1:] - ring_starts[:-1],
        part_sizes=part_starts[1:] - part_starts[:-1],
    )


def _shapes(traced: list[_Contours]) -> Shapes:
    """A shape for each mask, without the points that lie on a straight line."""
    points = np.concatenate([contours.points for contours in traced])
    ring_starts = starts_of(np.concatenate([contours.ring_sizes for contours in traced]))
    part_starts = starts_of(np.concatenate([contours.part_sizes for contours in traced]))
    mask_starts = starts_of(np.array([len(contours.part_sizes) for contours in traced]))

    steps = np.diff(points, axis=0)
    step_in = steps[:-1]
    step_out = steps[1:]
    turns = step_in[:, 0] * step_out[:, 1] != step_in[:, 1] * step_out[:, 0]
    keep = np.r_[True, turns, True]
    keep[ring_starts[:-1]] = True  # a ring's first point
    keep[ring_starts[1:] - 1] = True  # and its last
    kept_ring_starts = starts_of(keep)[ring_starts]
    offsets = (kept_ring_starts, part_starts, mask_starts)
    return shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, points[keep], offsets)
