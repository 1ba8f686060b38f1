"""Cityscapes' `*_polygons.json` files."""

import re

import msgspec
import numpy as np
import shapely

from noisekit.data import geometry
from noisekit.data.coco import Side
from noisekit.data.formats.draft import Draft, Source, box_around
from noisekit.data.polygons import Polygons
from noisekit.data.records import Coordinate, decode

CLASSES = ("person", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")


class _Object(msgspec.Struct):
    label: str
    polygon: list[tuple[Coordinate, Coordinate]]
    deleted: bool = False


class _Frame(msgspec.Struct):
    imgWidth: Side
    imgHeight: Side
    objects: list[_Object]


def read(source: Source, names: list[str]) -> Draft:
    draft = Draft(source.uri)
    for name in CLASSES:
        draft.add_class(name)
    for name, where, data in source.read_all(names):
        frame = decode(data, _Frame, where)
        draft.add_image(re.sub(r"_gt\w+?_polygons\.json$", "_leftImg8bit.png", name), frame.imgWidth, frame.imgHeight)
        drawn = []
        for each in frame.objects:
            if each.deleted or len(each.polygon) < 3:
                what = "deleted objects" if each.deleted else "polygons of under three points"
                draft.repairs[f"{what}, left out"] += each.label.removesuffix("group") in CLASSES
            else:
                drawn.append(each)
                draft.repairs["groups, which are crowds, left out"] += each.label in [f"{own}group" for own in CLASSES]
        _add_instances(draft, drawn, shapely.box(0, 0, frame.imgWidth, frame.imgHeight))
    return draft


def _add_instances(draft: Draft, drawn: list[_Object], frame: shapely.Polygon) -> None:
    """Later polygons cover earlier ones, so an instance is its polygon minus all that follow it.

    Working on polygons, not pixels, keeps the annotator's vertices, which radial noise moves.
    """
    first = next((row for row, each in enumerate(drawn) if each.label in CLASSES), len(drawn))
    drawn = drawn[first:]
    # Vertices are pixel indices, and a pixel's centre is half a pixel further on.
    shapes = geometry.to_shapes(Polygons.from_lists([(np.ravel(each.polygon) + 0.5).tolist()] for each in drawn))
    for row, each in enumerate(drawn):
        if each.label in CLASSES:
            later = shapes[row + 1 :][shapely.intersects(shapes[row], shapes[row + 1 :])]
            seen = shapely.intersection(shapes[row], frame).difference(
                shapely.union_all(later[shapely.area(later) > 0])
            )
            outline = geometry.from_shapes(np.array([seen]))
            if seen.area >= 0.5:
                (rings,) = outline.with_xy(outline.xy.round(2)).to_lists()
                box = box_around([value for ring in rings for value in ring])
                draft.add_object(each.label, [round(value, 2) for value in box], rings)
            else:
                draft.repairs["objects that are fully covered, left out"] += 1
