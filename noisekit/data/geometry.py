"""Between COCO's rings and shapely's shapes, on whole arrays."""

import numpy as np
import shapely
from numpy.typing import NDArray

from noisekit.data.polygons import Bools, Floats, Polygons, ranges, starts_of

Shapes = NDArray[np.object_]


def _rings(polygons: Polygons) -> Shapes:
    """(R,) each ring as a shapely polygon, valid or not."""
    ring_count = len(polygons.ring_sizes)
    if not ring_count:
        return np.empty(0, object)
    first_vertices = polygons.xy[polygons.ring_starts[:-1]]
    closed = np.insert(polygons.xy, polygons.ring_starts[1:], first_vertices, axis=0)
    offsets = (starts_of(polygons.ring_sizes + 1), np.arange(ring_count + 1))
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, closed, offsets)


def is_plain(polygons: Polygons) -> Bools:
    """(N,) whether an object is one ring that does not cross itself."""
    plain = polygons.ring_counts == 1
    only_rings = polygons.object_starts[:-1][plain]
    plain[plain] = shapely.is_valid(_rings(polygons)[only_rings])
    return plain


def to_shapes(polygons: Polygons) -> Shapes:
    """(N,) each object as a shape that is ready to buffer: its parts are valid, but may overlap."""
    parts = _rings(polygons)
    for ring in np.flatnonzero(~shapely.is_valid(parts)):
        parts[ring] = _made_valid(parts[ring])
    shapes = np.full(len(polygons), shapely.Polygon(), object)
    single = (polygons.ring_counts == 1)[polygons.ring_owner]
    shapes[polygons.ring_owner[single]] = parts[single]
    if not single.all():
        shapely.geometrycollections(parts[~single], indices=polygons.ring_owner[~single], out=shapes)
    return shapes


def _made_valid(ring: shapely.Polygon) -> shapely.Geometry:
    # Linework keeps every lobe of a self-crossing ring. Spikes and slits, which cover no pixel, go.
    valid = shapely.make_valid(ring, method="linework")
    parts = shapely.get_parts(shapely.get_parts(valid))  # twice, since a collection may hold a multipolygon
    lobes = [part for part in parts if part.area > 0]
    return shapely.MultiPolygon(lobes) if lobes else valid


def from_shapes(shapes: Shapes) -> Polygons:
    """The areas in (N,) shapes as rings. COCO has no holes, so each is joined to its outline by a slit."""
    parts = shapes.copy()
    owners = np.arange(len(shapes))
    if (shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON).any():
        parts, owners = shapely.get_parts(shapes, return_index=True)
    is_area = (shapely.get_type_id(parts) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(parts)
    parts = parts[is_area]
    owners = owners[is_area]
    for part in np.flatnonzero(shapely.get_num_interior_rings(parts)):
        parts[part] = _with_slits(parts[part])
    closed_sizes = shapely.get_num_coordinates(parts).astype(np.int64)
    ring_sizes = closed_sizes - 1  # shapely repeats a ring's first vertex, and COCO does not
    vertices = ranges(starts_of(closed_sizes)[:-1], ring_sizes)
    xy = shapely.get_coordinates(parts).take(vertices, axis=0)
    return Polygons(xy, ring_sizes, np.bincount(owners, minlength=len(shapes)))


def _with_slits(polygon: shapely.Polygon) -> shapely.Polygon:
    """One ring, which makes a detour round each hole from the vertex that is nearest to the hole's first."""
    outline, *holes = map(shapely.get_coordinates, shapely.get_rings(shapely.orient_polygons(polygon)))
    nearest = [int(np.square(outline[:-1] - hole[0]).sum(axis=1).argmin()) for hole in holes]
    detours = [np.vstack([outline[vertex], hole]) for vertex, hole in zip(nearest, holes, strict=True)]
    places = np.repeat(nearest, [len(detour) for detour in detours])
    return shapely.Polygon(np.insert(outline, places, np.vstack(detours), axis=0))


def clip_shapes(shapes: Shapes, sizes: Floats) -> Shapes:
    """Cut valid shapes at the borders of their images, whose (N, 2) widths and heights are `sizes`."""
    bounds = shapely.bounds(shapes)
    crosses_border = ((bounds[:, :2] < 0) | (bounds[:, 2:] > sizes)).any(axis=1)
    widths, heights = sizes[crosses_border].T
    clipped = shapes.copy()
    clipped[crosses_border] = shapely.intersection(shapes[crosses_border], shapely.box(0, 0, widths, heights))
    return clipped


def clip_ring(ring: Floats, size: Floats) -> Floats:
    """Cut a (V, 2) ring at the image's border (Sutherland-Hodgman), keeping its inner vertices in order."""
    width, height = size
    ring = _clip_at(ring, axis=0, border=0, inward=1)
    ring = _clip_at(ring, axis=1, border=0, inward=1)
    ring = _clip_at(ring, axis=0, border=width, inward=-1)
    return _clip_at(ring, axis=1, border=height, inward=-1)


def _clip_at(ring: Floats, axis: int, border: float, inward: int) -> Floats:
    """Cut a ring at one border. `inward` is the sign of the direction from there into the image."""
    depth = inward * (ring[:, axis] - border)  # (V,) how far inside each vertex is
    next_vertex = np.roll(ring, -1, axis=0)
    next_depth = np.roll(depth, -1)
    crosses = np.sign(depth) * np.sign(next_depth) < 0  # (V,) of the edge from each vertex
    share = np.divide(depth, depth - next_depth, out=np.zeros_like(depth), where=crosses)
    crossing = ring + share[:, None] * (next_vertex - ring)
    crossing[:, axis] = border
    candidates = np.stack([ring, crossing], axis=1)  # (V, 2, 2) each vertex, then its edge's crossing
    keep = np.stack([depth >= 0, crosses], axis=1)
    return candidates[keep]
