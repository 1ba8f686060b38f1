"""LabelMe's JSON files, one for each image."""

import io
import math
from pathlib import PurePosixPath
from typing import Any

import msgspec
import numpy as np
import PIL.Image

from noisekit.data import masks
from noisekit.data.coco_reading import MAX_PIXELS, CocoFile, Side
from noisekit.data.formats.draft import Draft, Source, base_name, box_around
from noisekit.data.records import Coordinate, decode
from noisekit.data.repair import clip_rings
from noisekit.errors import InputError

CIRCLE_VERTICES = 48
SHAPES_WITH_AREA = ("polygon", "rectangle", "oriented_rectangle", "rotation", "circle", "mask")


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[Coordinate, Coordinate]]
    shape_type: str | None = None
    group_id: int | str | None = None
    mask: bytes | None = None  # a PNG, whose top-left corner is the first point


class _Sheet(msgspec.Struct):
    shapes: list[_Shape]
    imagePath: str
    imageWidth: Side
    imageHeight: Side


def read(source: Source, names: list[str]) -> CocoFile:
    draft = Draft(source.uri)
    for file in source.read_all(names):
        sheet = decode(file.data, _Sheet, file.where)
        if sheet.imageWidth * sheet.imageHeight > MAX_PIXELS:
            raise InputError(f"{file.where}: its image has over {MAX_PIXELS:,} pixels. Cut it into tiles.")
        image_name = PurePosixPath(file.name).parent / base_name(sheet.imagePath)
        draft.add_image(str(image_name), sheet.imageWidth, sheet.imageHeight)
        for parts in _objects(draft, sheet.shapes):
            try:
                _add_object(draft, parts, sheet.imageWidth, sheet.imageHeight)
            except (OSError, ValueError, PIL.Image.DecompressionBombError) as error:
                raise InputError(
                    f"{file.where}: the mask of {parts[0].label!r} is damaged ({error}). Draw it again."
                ) from None
    return draft.finish()


def _objects(draft: Draft, shapes: list[_Shape]) -> list[list[_Shape]]:
    """Shapes of one label and group are the parts of one object."""
    objects: dict[tuple[Any, ...], list[_Shape]] = {}
    for number, shape in enumerate(shapes):
        if (shape.shape_type or "polygon") not in SHAPES_WITH_AREA or len(shape.points) < 2:
            draft.repairs["points and lines, which have no area, left out"] += 1
            continue
        key = (number,) if shape.group_id is None else (shape.label, shape.group_id)
        objects.setdefault(key, []).append(shape)
    return list(objects.values())


def _add_object(draft: Draft, parts: list[_Shape], width: int, height: int) -> None:
    label = str(parts[0].label)
    rings = [_ring(part) for part in parts if not part.mask]
    if any(part.mask for part in parts):
        rle = _painted_mask(rings, parts, width, height)
        draft.add_object(label, masks.rle_boxes([rle])[0].tolist(), rle)
        return
    box = box_around([value for ring in rings for value in ring])
    # A rectangle is a box, and says nothing of the object's outline.
    outlines = [ring for ring, part in zip(rings, parts, strict=True) if part.shape_type != "rectangle"]
    draft.add_object(label, box, outlines)


def _ring(shape: _Shape) -> list[float]:
    if shape.shape_type == "circle":
        centre, on_rim = shape.points[:2]
        angles = np.arange(CIRCLE_VERTICES) * 2 * np.pi / CIRCLE_VERTICES
        offsets = math.dist(centre, on_rim) * np.column_stack([np.cos(angles), np.sin(angles)])
        return (offsets + centre).ravel().tolist()
    coordinates = [value for point in shape.points for value in point]
    if shape.shape_type == "rectangle":
        x, y, width, height = box_around(coordinates)
        return [x, y, x + width, y, x + width, y + height, x, y + height]
    return coordinates


def _painted_mask(rings: list[list[float]], parts: list[_Shape], width: int, height: int) -> masks.Rle:
    """The union of an object's rings and of its parts that are pixels."""
    drawn = masks.draw(clip_rings(rings, width, height), width, height)
    canvas = PIL.Image.fromarray(masks.decode(drawn))
    for part in parts:
        if part.mask:
            grey = PIL.Image.open(io.BytesIO(part.mask), formats=["PNG"]).convert("L")
            stencil = grey.point(lambda value: 255 if value else 0)
            left, top = part.points[0]
            canvas.paste(1, (int(left), int(top)), stencil)
    return masks.encode(np.asarray(canvas))
