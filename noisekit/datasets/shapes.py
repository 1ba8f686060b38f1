"""A small generated dataset, for the demo and for tests: three kinds of shape on a mottled ground."""

from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw

from noisekit.data.annotations import Annotations, ImageInfo, from_corners
from noisekit.data.coco import encode_coco
from noisekit.data.polygons import Floats, Polygons

CORNERS = {"triangle": 3, "square": 4, "disc": 20}
SIDE = 256
OVERSAMPLE = 2


def write_shapes(folder: Path, split: str, count: int, seed: int) -> None:
    """Write `count` images into folder/split/, and their labels to folder/split.json."""
    random = np.random.default_rng(seed)
    (folder / split).mkdir(parents=True, exist_ok=True)
    images, owners, labels, rings = [], [], [], []
    for number in range(count):
        ground = PIL.Image.fromarray(random.integers(20, 110, (6, 6, 3), np.uint8))
        canvas = ground.resize((SIDE * OVERSAMPLE,) * 2, PIL.Image.Resampling.BILINEAR)
        for centre, radius in _places(random):
            label = int(random.integers(len(CORNERS)))
            ring = _ring(centre, radius, list(CORNERS.values())[label], random.uniform(0, 2 * np.pi))
            colour = tuple(random.integers(130, 256, 3).tolist())
            PIL.ImageDraw.Draw(canvas).polygon((ring * OVERSAMPLE).ravel().tolist(), fill=colour)
            owners.append(number)
            labels.append(label)
            rings.append([ring.ravel().tolist()])
        images.append(ImageInfo(f"{number:04d}.jpg", SIDE, SIDE))
        canvas.reduce(OVERSAMPLE).save(folder / split / images[-1].file_name, quality=92)
    polygons = Polygons.from_lists(rings)
    annotations = Annotations(
        images=tuple(images),
        classes=tuple(CORNERS),
        image=np.array(owners),
        label=np.array(labels),
        boxes=from_corners(polygons.bounds()).round(2),
        area=polygons.shoelace_areas().round(2),
        crowd=np.zeros(len(rings), bool),
        polygons=polygons,
        rles=np.full(len(rings), None),
        position=np.arange(len(rings)),
    )
    (folder / f"{split}.json").write_bytes(encode_coco(annotations))


def _places(random: np.random.Generator) -> list[tuple[Floats, float]]:
    """Circles that lie inside the image and do not touch."""
    places: list[tuple[Floats, float]] = []
    for radius in sorted(np.exp(random.uniform(np.log(18), np.log(76), 6)), reverse=True):
        centre = random.uniform(radius + 2, SIDE - radius - 2, 2)
        if all(np.linalg.norm(centre - other) > radius + reach + 4 for other, reach in places):
            places.append((centre, radius))
    return places


def _ring(centre: Floats, radius: float, corners: int, turn: float) -> Floats:
    angles = turn + np.arange(corners) * 2 * np.pi / corners
    return (centre + radius * np.column_stack([np.cos(angles), np.sin(angles)])).round(2)
