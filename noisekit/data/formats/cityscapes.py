"""Cityscapes' `*_polygons.json` files."""

import re
from itertools import dropwhile

import msgspec
import numpy as np
import shapely

from noisekit.data import geometry
from noisekit.data.coco_reading import CocoFile, Side
from noisekit.data.formats.draft import Draft, Source, box_around
from noisekit.data.polygons import Polygons
from noisekit.data.records import Coordinate, decode

CLASSES = ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")
GROUPS = tuple(f"{name}group" for name in CLASSES)
MIN_VISIBLE_AREA = 0.5  # pixels
DECIMALS = 2  # of coordinates


class _Object(msgspec.Struct):
    label: str
    polygon: list[tuple[Coordinate, Coordinate]]
    deleted: bool = False


class _Frame(msgspec.Struct):
    imgWidth: Side
    imgHeight: Side
    objects: list[_Object]


def read(source: Source, names: list[str]) -> CocoFile:
    draft = Draft(source.uri)
    for name in CLASSES:
        draft.add_class(name)
    for file in source.read_all(names):
        frame = decode(file.data, _Frame, file.where)
        image_name = re.sub(r"_gt\w+?_polygons\.json$", "_leftImg8bit.png", file.name)
        draft.add_image(image_name, frame.imgWidth, frame.imgHeight)
        drawn = _drawn_objects(draft, frame)
        _add_instances(draft, drawn, shapely.box(0, 0, frame.imgWidth, frame.imgHeight))
    return draft.finish()


def _drawn_objects(draft: Draft, frame: _Frame) -> list[_Object]:
    """Those that cover something, of any class. Only the loss of one of CLASSES or GROUPS counts as a repair."""
    drawn = []
    for shape in frame.objects:
        # Adding 0 gives a repair its place in the list too.
        if shape.deleted or len(shape.polygon) < 3:
            what = "deleted objects" if shape.deleted else "polygons of under three points"
            draft.repairs[f"{what}, left out"] += 1 if shape.label in CLASSES + GROUPS else 0
        else:
            drawn.append(shape)
            draft.repairs["groups, which are crowds, left out"] += 1 if shape.label in GROUPS else 0
    return drawn


def _add_instances(draft: Draft, drawn: list[_Object], image: shapely.Polygon) -> None:
    """Later polygons cover earlier ones, so an instance is its polygon minus all that follow it.

    Working on polygons, not pixels, keeps the annotator's vertices, which radial noise moves.
    """
    drawn = list(dropwhile(lambda shape: shape.label not in CLASSES, drawn))  # these cover no instance
    # Vertices are pixel indices, and a pixel's centre is half a pixel further on.
    polygons = Polygons.from_lists([(np.ravel(shape.polygon) + 0.5).tolist()] for shape in drawn)
    shapes = geometry.to_shapes(polygons)
    for row, instance in enumerate(drawn):
        if instance.label not in CLASSES:
            continue
        visible = _visible_part(shapes[row], shapes[row + 1 :], image)
        if visible.area >= MIN_VISIBLE_AREA:
            _add_instance(draft, instance.label, visible)
        else:
            draft.repairs["objects that are fully covered, left out"] += 1


def _visible_part(shape: shapely.Geometry, later: geometry.Shapes, image: shapely.Polygon) -> shapely.Geometry:
    touching = later[shapely.intersects(shape, later)]
    cover = shapely.union_all(touching[shapely.area(touching) > 0])
    return shapely.intersection(shape, image).difference(cover)


def _add_instance(draft: Draft, label: str, shape: shapely.Geometry) -> None:
    outline = geometry.from_shapes(np.array([shape]))
    (rings,) = outline.with_xy(outline.xy.round(DECIMALS)).to_lists()
    box = box_around([value for ring in rings for value in ring])
    draft.add_object(label, [round(value, DECIMALS) for value in box], rings)
