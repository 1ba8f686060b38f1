"""The annotation model: a column for each property of the objects in a set of images."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from noisekit.data import geometry, masks
from noisekit.data.polygons import Bools, Floats, Ints, Polygons

SIZES = ("small", "medium", "large")
SIZE_LIMITS = (32**2, 96**2)  # COCO's, in pixels of area
_COLUMNS = ("image", "label", "boxes", "area", "crowd", "rles", "position")  # the arrays with a row for each object


@dataclass(frozen=True)
class ImageInfo:
    file_name: str
    width: int
    height: int
    # LVIS looks for only some classes in an image: those that it has objects of, and those that it knows are `absent`.
    absent: frozenset[str] | None = field(default=None, compare=False)  # None where all were looked for
    partial: frozenset[str] = field(default=frozenset(), compare=False)  # classes with unlabelled objects in it

    def record(self) -> dict[str, Any]:
        """As a COCO file lists it, but for its id."""
        return {"file_name": self.file_name, "width": self.width, "height": self.height}


def corners(boxes: Floats) -> Floats:
    """(N, 4) x, y, width, height as left, top, right, bottom."""
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def from_corners(bounds: Floats) -> Floats:
    """(N, 4) left, top, right, bottom as x, y, width, height."""
    return np.hstack([bounds[:, :2], bounds[:, 2:] - bounds[:, :2]])


def box_areas(boxes: Floats) -> Floats:
    return boxes[:, 2] * boxes[:, 3]


def clip_boxes(boxes: Floats, sizes: Floats) -> Floats:
    """(N, 4) boxes cut at the borders of their images, whose (N, 2) widths and heights are `sizes`."""
    return from_corners(np.clip(corners(boxes), 0, np.tile(sizes, 2)))


def box_overlaps(first: Floats, second: Floats) -> Floats:
    """(N,) the area that each box shares with its partner."""
    first_corners = corners(first)
    second_corners = corners(second)
    top_left = np.maximum(first_corners[:, :2], second_corners[:, :2])
    bottom_right = np.minimum(first_corners[:, 2:], second_corners[:, 2:])
    return np.clip(bottom_right - top_left, 0, None).prod(axis=1)


def box_iou(first: Floats, second: Floats, crowd: Bools | bool = False) -> Floats:
    """(N,) the IoU of each box with its partner. As in COCO, a partner that is a `crowd` adds nothing to the union."""
    overlap = box_overlaps(first, second)
    union = np.where(crowd, box_areas(first), box_areas(first) + box_areas(second) - overlap)
    return np.divide(overlap, union, out=np.zeros_like(union), where=union > 0)


@dataclass(frozen=True, eq=False)
class Annotations:
    """N objects. Each has a box, and at most one of polygons and an RLE."""

    images: tuple[ImageInfo, ...]
    classes: tuple[str, ...]
    image: Ints  # (N,) index into `images`
    label: Ints  # (N,) index into `classes`
    boxes: Floats  # (N, 4)
    area: Floats  # (N,) of the mask, where there is one; decides COCO's size bins
    crowd: Bools  # (N,)
    polygons: Polygons
    rles: NDArray[np.object_]  # (N,) an Rle or None
    position: Ints  # (N,) place in the file that was read; stays with an object through `take`
    frequencies: Mapping[str, str] = field(default_factory=dict)  # LVIS's r, c or f, by class
    detection_cap: int | None = None  # in place of the one that follows from the objects; see `evaluate.caps`

    def __len__(self) -> int:
        return len(self.image)

    @cached_property
    def sizes(self) -> Floats:
        """(N, 2) width and height of each object's image."""
        images = [self.images[index] for index in self.image.tolist()]
        widths = [image.width for image in images]
        heights = [image.height for image in images]
        return np.array([widths, heights], np.float64).T

    @cached_property
    def rle_rows(self) -> Ints:
        return np.flatnonzero(self.rles.astype(bool))

    @property
    def has_mask(self) -> Bools:
        return (self.polygons.ring_counts > 0) | self.rles.astype(bool)

    @property
    def is_segmented(self) -> bool:
        """Whether masks can be learnt from, or scored against, these labels."""
        return bool((self.has_mask & ~self.crowd).any())

    @property
    def is_federated(self) -> bool:
        """Whether LVIS's rules apply."""
        return any(image.absent is not None for image in self.images)

    @property
    def size_bins(self) -> Ints:
        """(N,) index into SIZES."""
        return np.searchsorted(SIZE_LIMITS, self.area, side="right")

    def take(self, rows: Ints | Bools) -> Self:
        rows = np.arange(len(self))[rows]
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return replace(self, polygons=self.polygons.take(rows), **columns)

    def put(self, rows: Ints, other: Annotations) -> Self:
        """A copy in which the objects at `rows` are those of `other`."""
        columns = {name: getattr(self, name).copy() for name in _COLUMNS}
        for name, column in columns.items():
            column[rows] = getattr(other, name)
        return replace(self, polygons=self.polygons.put(rows, other.polygons), **columns)

    def edited(self, rows: Ints, other: Annotations) -> Self:
        """A copy in which the objects at `rows` are as in `other`, which has them in order, or has left some out."""
        if len(other) == len(rows):
            return self.put(rows, other)
        stays = np.isin(self.position[rows], other.position)
        kept = np.ones(len(self), bool)
        kept[rows[~stays]] = False
        return self.put(rows[stays], other).take(kept)

    def chunks(self, size: int = 4096) -> Iterator[Self]:
        for start in range(0, len(self), size):
            yield self.take(np.arange(start, min(start + size, len(self))))

    def with_images(self, keep: Bools) -> Self:
        """Only some images, and the objects in them."""
        kept = self.take(keep[self.image])
        images = tuple(self.images[index] for index in np.flatnonzero(keep))
        new_index = np.cumsum(keep) - 1
        return replace(kept, images=images, image=new_index[kept.image])

    def with_classes(self, classes: Sequence[str]) -> Self:
        """Only the objects of `classes`, numbered in that order."""
        numbers = {name: number for number, name in enumerate(classes)}
        new_label = np.array([numbers.get(name, -1) for name in self.classes], np.int64)
        label = new_label[self.label]
        return replace(self, classes=tuple(classes), label=label).take(label >= 0)

    def with_used_classes(self) -> Self:
        return self.with_classes([self.classes[label] for label in np.unique(self.label)])

    def sized_by_boxes(self) -> Self:
        """A copy whose size bins go by the boxes' areas."""
        return replace(self, area=box_areas(self.boxes))

    def with_masks(self, outlines: Polygons) -> Self:
        """A copy with new masks, one for each object. Objects that were RLE are RLE again."""
        rows = self.rle_rows
        rles = self.rles.copy()
        rles[rows] = masks.draw_all(outlines.take(rows), self.sizes[rows])
        polygons = outlines.put(rows, Polygons.empty(len(rows)))
        return replace(self, polygons=polygons, rles=rles)

    def with_shapes(self, shapes: geometry.Shapes) -> Self:
        """The same from (N,) shapes. An object whose new shape has no area keeps its mask."""
        outlines = geometry.from_shapes(shapes)
        lost = np.flatnonzero(self.has_mask & (outlines.ring_counts == 0))
        return self.with_masks(outlines.put(lost, self.take(lost).outlines()))

    def without_masks(self) -> Self:
        return replace(self, polygons=Polygons.empty(len(self)), rles=np.full(len(self), None))

    def shapes(self) -> geometry.Shapes:
        """(N,) every mask as a shape whose parts are valid, but may overlap."""
        shapes = geometry.to_shapes(self.polygons)
        shapes[self.rle_rows] = masks.trace(self.rles[self.rle_rows])
        return shapes

    def drawn(self) -> NDArray[np.object_]:
        """(N,) every mask as an RLE, or None."""
        rows = np.flatnonzero(self.polygons.ring_counts)
        rles = self.rles.copy()
        rles[rows] = masks.draw_all(self.polygons.take(rows), self.sizes[rows])
        return rles

    def outlines(self) -> Polygons:
        """Every mask as polygons, with RLEs traced."""
        traced = masks.trace(self.rles[self.rle_rows])
        return self.polygons.put(self.rle_rows, geometry.from_shapes(traced))

    def segmentations(self) -> list[Any]:
        """COCO's `segmentation` of each object."""
        return [rle or rings for rle, rings in zip(self.rles, self.polygons.to_lists(), strict=True)]

    def measured_areas(self, *, untangled: bool = False) -> Floats:
        """(N,) the area of each mask, or of the box where there is no mask.

        `untangled` promises that no ring crosses itself or another, which saves checking.
        """
        enclosed = self.polygons.shoelace_areas() if untangled else masks.polygon_areas(self.polygons, self.sizes)
        areas = np.where(self.has_mask, enclosed, box_areas(self.boxes))
        areas[self.rle_rows] = masks.rle_areas(self.rles[self.rle_rows])
        return areas

    def mask_boxes(self) -> Floats:
        """(N, 4) the box around each mask; zeros where there is none."""
        boxes = from_corners(self.polygons.bounds())
        boxes[self.rle_rows] = masks.rle_boxes(self.rles[self.rle_rows])
        return boxes

    def content_hash(self) -> str:
        """Covers what the labels say, and not how a file spelt it: ids, file names and extra keys are out."""
        sizes = [(image.width, image.height) for image in self.images]
        content = hashlib.sha256(msgspec.json.encode([sizes, self.classes, self.rles.tolist()], order="sorted"))
        object_columns = (self.image, self.label, self.boxes, self.area.round(2), self.crowd)
        ring_columns = (self.polygons.ring_counts, self.polygons.ring_sizes, self.polygons.xy)
        for column in object_columns + ring_columns:
            content.update(np.ascontiguousarray(column + 0.0, "<f8").data)  # adding 0 turns -0.0 into 0.0
        return content.hexdigest()
