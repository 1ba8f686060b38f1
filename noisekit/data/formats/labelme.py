"""LabelMe's JSON files, one for each image."""

import io
import math
from pathlib import PurePosixPath
from typing import Any

import msgspec
import numpy as np
import PIL.Image

from noisekit.data import masks
from noisekit.data.coco import MAX_PIXELS, Side
from noisekit.data.formats.draft import Draft, Source, base_name, box_around
from noisekit.data.records import Coordinate, decode
from noisekit.data.repair import clip_rings
from noisekit.errors import InputError

CIRCLE_VERTICES = 48
AREAS = ("polygon", "rectangle", "oriented_rectangle", "rotation", "circle", "mask")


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


def read(source: Source, names: list[str]) -> Draft:
    draft = Draft(source.uri)
    for name, where, data in source.read_all(names):
        sheet = decode(data, _Sheet, where)
        if sheet.imageWidth * sheet.imageHeight > MAX_PIXELS:
            raise InputError(f"{where}: its image has over {MAX_PIXELS:,} pixels. Cut it into tiles.")
        file_name = PurePosixPath(name).parent / base_name(sheet.imagePath)
        draft.add_image(str(file_name), sheet.imageWidth, sheet.imageHeight)
        objects: dict[tuple[Any, ...], list[_Shape]] = {}
        for number, shape in enumerate(sheet.shapes):
            if (shape.shape_type or "polygon") not in AREAS or len(shape.points) < 2:
                draft.repairs["points and lines, which have no area, left out"] += 1
            else:  # shapes of one label and group are the parts of one object
                key = (number,) if shape.group_id is None else (shape.label, shape.group_id)
                objects.setdefault(key, []).append(shape)
        for parts in objects.values():
            try:
                _add_object(draft, parts, sheet.imageWidth, sheet.imageHeight)
            except (OSError, ValueError, PIL.Image.DecompressionBombError) as error:
                raise InputError(
                    f"{where}: the mask of {parts[0].label!r} is damaged ({error}). Draw it again."
                ) from None
    return draft


def _ring(shape: _Shape) -> list[float]:
    flat = [value for point in shape.points for value in point]
    if shape.shape_type == "circle":
        angles = np.arange(CIRCLE_VERTICES) * 2 * np.pi / CIRCLE_VERTICES
        around = math.dist(*shape.points[:2]) * np.column_stack([np.cos(angles), np.sin(angles)])
        return (around + shape.points[0]).ravel().tolist()
    if shape.shape_type == "rectangle":
        x, y, width, height = box_around(flat)
        return [x, y, x + width, y, x + width, y + height, x, y + height]
    return flat


def _add_object(draft: Draft, parts: list[_Shape], width: int, height: int) -> None:
    label, rings = str(parts[0].label), [_ring(part) for part in parts if not part.mask]
    if painted := [part for part in parts if part.mask]:
        canvas = PIL.Image.fromarray(masks.decode(masks.draw(clip_rings(rings, width, height), width, height)))
        for part in painted:
            patch = (
                PIL.Image.open(io.BytesIO(part.mask or b""), formats=["PNG"])
                .convert("L")
                .point(lambda v: 255 * bool(v))
            )
            canvas.paste(1, (int(part.points[0][0]), int(part.points[0][1])), patch)
        rle = masks.encode(np.asarray(canvas))
        draft.add_object(label, masks.rle_boxes([rle])[0].tolist(), rle)
    else:  # a rectangle is a box, and says nothing of the object's outline
        outlined = [ring for ring, part in zip(rings, parts, strict=True) if part.shape_type != "rectangle"]
        draft.add_object(label, box_around([value for ring in rings for value in ring]), outlined)
