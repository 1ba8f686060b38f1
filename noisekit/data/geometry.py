"""Between COCO's rings and shapely's shapes, on whole arrays."""

import numpy as np
import shapely
from numpy.typing import NDArray

from noisekit.data.polygons import Bools, Floats, Polygons, ranges, starts_of

Shapes = NDArray[np.object_]


def _rings(polygons: Polygons) -> Shapes:
    """(R,) each ring as a shapely polygon, valid or not."""
    rings = len(polygons.ring_sizes)
    if not rings:
        return np.empty(0, object)
    closed = np.insert(polygons.xy, polygons.ring_starts[1:], polygons.xy[polygons.ring_starts[:-1]], axis=0)
    offsets = starts_of(polygons.ring_sizes + 1), np.arange(rings + 1)
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, closed, offsets)


def is_plain(polygons: Polygons) -> Bools:
    """(N,) whether an object is one ring that does not cross itself."""
    plain = polygons.ring_counts == 1
    plain[plain] = shapely.is_valid(_rings(polygons)[polygons.object_starts[:-1][plain]])
    return plain


def to_shapes(polygons: Polygons) -> Shapes:
    """(N,) each object as a shape that is ready to buffer: its parts are valid, but may overlap."""
    parts = _rings(polygons)
    for ring in np.flatnonzero(~shapely.is_valid(parts)):
        # Linework keeps every lobe of a self-crossing ring. Spikes and slits, which cover no pixel, go.
        mended = shapely.make_valid(parts[ring], method="linework")
        lobes = [part for part in shapely.get_parts(shapely.get_parts(mended)) if part.area > 0]
        parts[ring] = shapely.MultiPolygon(lobes) if lobes else mended
    shapes = np.full(len(polygons), shapely.Polygon(), object)
    single = (polygons.ring_counts == 1)[polygons.ring_owner]
    shapes[polygons.ring_owner[single]] = parts[single]
    if not single.all():
        shapely.geometrycollections(parts[~single], indices=polygons.ring_owner[~single], out=shapes)
    return shapes


def from_shapes(shapes: Shapes) -> Polygons:
    """The areas in (N,) shapes as rings. COCO has no holes, so each is joined to its outline by a slit."""
    parts, owners = shapes.copy(), np.arange(len(shapes))
    if (shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON).any():
        parts, owners = shapely.get_parts(shapes, return_index=True)
    areas = (shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)
    parts, owners = parts[areas], owners[areas]
    for part in np.flatnonzero(shapely.get_num_interior_rings(parts)):
        parts[part] = _with_slits(parts[part])
    closed_sizes = shapely.get_num_coordinates(parts).astype(np.int64)
    xy = shapely.get_coordinates(parts).take(ranges(starts_of(closed_sizes)[:-1], closed_sizes - 1), axis=0)
    return Polygons(xy, closed_sizes - 1, np.bincount(owners, minlength=len(shapes)))


def _with_slits(polygon: shapely.Polygon) -> shapely.Polygon:
    outline, *holes = map(shapely.get_coordinates, shapely.get_rings(shapely.orient_polygons(polygon)))
    nearest = [int(np.square(outline[:-1] - hole[0]).sum(axis=1).argmin()) for hole in holes]
    detours = [np.vstack([outline[vertex], hole]) for vertex, hole in zip(nearest, holes, strict=True)]
    places = np.repeat(nearest, [len(detour) for detour in detours])
    return shapely.Polygon(np.insert(outline, places, np.vstack(detours), axis=0))


def clip_shapes(shapes: Shapes, sizes: Floats) -> Shapes:
    """Cut valid shapes at the borders of their images, whose (N, 2) widths and heights are `sizes`."""
    bounds, clipped = shapely.bounds(shapes), shapes.copy()
    over = ((bounds[:, :2] < 0) | (bounds[:, 2:] > sizes)).any(axis=1)
    clipped[over] = shapely.intersection(shapes[over], shapely.box(0, 0, *sizes[over].T))
    return clipped


def clip_ring(ring: Floats, size: Floats) -> Floats:
    """Cut a (V, 2) ring at the image's border (Sutherland-Hodgman), keeping its inner vertices in order."""
    for axis, limit, side in ((0, 0, 1), (1, 0, 1), (0, size[0], -1), (1, size[1], -1)):
        depth = side * (ring[:, axis] - limit)
        after, depth_after = np.roll(ring, -1, axis=0), np.roll(depth, -1)
        crosses = np.sign(depth) * np.sign(depth_after) < 0
        share = np.divide(depth, depth - depth_after, out=np.zeros_like(depth), where=crosses)
        crossing = ring + share[:, None] * (after - ring)
        crossing[:, axis] = limit
        ring = np.stack([ring, crossing], axis=1)[np.stack([depth >= 0, crosses], axis=1)]
    return ring
