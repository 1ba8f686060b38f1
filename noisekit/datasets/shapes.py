"""A small generated dataset, for the demo and for tests: three kinds of shape on a mottled ground."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import PIL.Image
import PIL.ImageDraw

from noisekit.data.annotations import Annotations, ImageInfo, from_corners
from noisekit.data.coco import encode_coco
from noisekit.data.polygons import Floats, Polygons

CORNERS = {"triangle": 3, "square": 4, "disc": 20}
SIDE = 256
OVERSAMPLE = 2  # images are drawn this much larger, for smooth edges
JPEG_QUALITY = 92
GROUND_CELLS = 6  # random colours along each side of the ground
GROUND_LEVELS = (20, 110)  # of each channel
SHAPE_LEVELS = (130, 256)
MAX_SHAPES = 6  # in an image
MIN_RADIUS = 18
MAX_RADIUS = 76
MARGIN = 2  # pixels that stay free around a shape


class _Circle(NamedTuple):
    centre: Floats  # (2,)
    radius: float


class _Shape(NamedTuple):
    image: int
    label: int
    ring: Floats  # (V, 2)


def write_shapes(folder: Path, split: str, count: int, seed: int) -> None:
    """Write `count` images into folder/split/, and their labels to folder/split.json."""
    random = np.random.default_rng(seed)
    (folder / split).mkdir(parents=True, exist_ok=True)
    images = [ImageInfo(f"{number:04d}.jpg", SIDE, SIDE) for number in range(count)]
    shapes = []
    for number, image in enumerate(images):
        canvas = _ground(random)
        for circle in _places(random):
            label = int(random.integers(len(CORNERS)))
            ring = _ring(circle, corners=list(CORNERS.values())[label], turn=random.uniform(0, 2 * np.pi))
            colour = tuple(random.integers(*SHAPE_LEVELS, size=3).tolist())
            PIL.ImageDraw.Draw(canvas).polygon((ring * OVERSAMPLE).ravel().tolist(), fill=colour)
            shapes.append(_Shape(number, label, ring))
        canvas.reduce(OVERSAMPLE).save(folder / split / image.file_name, quality=JPEG_QUALITY)
    (folder / f"{split}.json").write_bytes(encode_coco(_labels(images, shapes)))


def _ground(random: np.random.Generator) -> PIL.Image.Image:
    cells = random.integers(*GROUND_LEVELS, size=(GROUND_CELLS, GROUND_CELLS, 3), dtype=np.uint8)
    side = SIDE * OVERSAMPLE
    return PIL.Image.fromarray(cells).resize((side, side), PIL.Image.Resampling.BILINEAR)


def _places(random: np.random.Generator) -> list[_Circle]:
    """Circles that lie inside the image and do not touch."""
    radii = np.exp(random.uniform(np.log(MIN_RADIUS), np.log(MAX_RADIUS), MAX_SHAPES))
    circles: list[_Circle] = []
    for radius in sorted(radii, reverse=True):
        centre = random.uniform(radius + MARGIN, SIDE - radius - MARGIN, 2)
        if all(np.linalg.norm(centre - other.centre) > radius + other.radius + 2 * MARGIN for other in circles):
            circles.append(_Circle(centre, radius))
    return circles


def _ring(circle: _Circle, corners: int, turn: float) -> Floats:
    """(corners, 2) a regular polygon in a circle, turned by `turn` radians."""
    angles = turn + np.arange(corners) * 2 * np.pi / corners
    return (circle.centre + circle.radius * np.column_stack([np.cos(angles), np.sin(angles)])).round(2)


def _labels(images: list[ImageInfo], shapes: list[_Shape]) -> Annotations:
    polygons = Polygons.from_lists([shape.ring.ravel().tolist()] for shape in shapes)
    return Annotations(
        images=tuple(images),
        classes=tuple(CORNERS),
        image=np.array([shape.image for shape in shapes]),
        label=np.array([shape.label for shape in shapes]),
        boxes=from_corners(polygons.bounds()).round(2),
        area=polygons.shoelace_areas().round(2),
        crowd=np.zeros(len(shapes), bool),
        polygons=polygons,
        rles=np.full(len(shapes), None),
        position=np.arange(len(shapes)),
    )
