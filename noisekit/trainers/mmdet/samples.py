"""Batches for MMDetection's models. What a step sees depends only on the seed and the step."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import PolygonMasks
from mmdet.utils import register_all_modules
from numpy.typing import NDArray
from torch.utils.data import Dataset

from noisekit.data.annotations import ImageInfo, corners
from noisekit.data.image_files import Split
from noisekit.data.polygons import starts_of
from noisekit.errors import InputError
from noisekit.trainers import loaders
from noisekit.trainers.mmdet.blueprint import MaskForm
from noisekit.trainers.mmdet.configs import Config, from_json
from noisekit.trainers.seeds import seed_for

MAX_REFUSALS = 1000
POINT_RING = [0.0] * 6  # stands in for a missing mask, and the mask head passes over it


class Ticket(NamedTuple):
    """What decides a sample."""

    image: int
    seed: int  # of its augmentation


def batch_order(images: tuple[ImageInfo, ...], batch_size: int, seed: int, start: int) -> Iterator[list[Ticket]]:
    """The batches from step `start` on."""
    epoch, batches_done = divmod(start, math.ceil(len(images) / batch_size))
    while True:
        yield from _epoch_batches(images, batch_size, seed_for(seed, "order", epoch))[batches_done:]
        epoch += 1
        batches_done = 0


def _epoch_batches(images: tuple[ImageInfo, ...], batch_size: int, seed: int) -> list[list[Ticket]]:
    """Wide and tall images are batched apart, to save padding."""
    generator = np.random.RandomState(seed)  # NumPy keeps this one's stream the same in every version
    order = generator.permutation(len(images)).tolist()
    seeds = generator.randint(2**31, size=len(images)).tolist()
    batches = []
    wide: list[Ticket] = []
    tall: list[Ticket] = []
    for index, augmentation_seed in zip(order, seeds, strict=True):
        image = images[index]
        waiting = tall if image.width < image.height else wide
        waiting.append(Ticket(index, augmentation_seed))
        if len(waiting) == batch_size:
            batches.append(waiting.copy())
            waiting.clear()
    rest = wide + tall
    return batches + [rest[first : first + batch_size] for first in range(0, len(rest), batch_size)]


class Samples(Dataset[Any]):
    """Images and their objects, through a pipeline. Images without objects stay; crowds are not learnt."""

    def __init__(self, split: Split, pipeline: list[Config], masks: MaskForm | None = None) -> None:
        labels = split.labels.take(~split.labels.crowd)
        labels = labels.take(np.argsort(labels.image, kind="stable"))
        self.images = split.images
        self.mask_form = masks
        self.starts = starts_of(np.bincount(labels.image, minlength=len(labels.images)))
        self.boxes = corners(labels.boxes)
        self.classes = labels.label
        self.outlines = labels.outlines() if masks else None
        register_all_modules()
        self.transforms = Compose(from_json(pipeline)).transforms

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, ticket: Ticket | int) -> Any:
        if not isinstance(ticket, tuple):  # a mixing transform, looking for an image with objects
            return self._read(ticket % len(self))
        index, seed = ticket
        np.random.seed(seed)
        random.seed(seed)
        return self._transformed(index, self.transforms)

    def _transformed(self, index: int, transforms: list[Any]) -> Any:
        """A transform may refuse a sample, as a crop that holds nothing does. Another image then takes its place."""
        for _ in range(MAX_REFUSALS):
            sample = self._try_transforms(self._read(index), transforms)
            if sample is not None:
                return sample
            index = np.random.randint(len(self))
        raise InputError(f"The recipe's pipeline refused {MAX_REFUSALS} images in a row. Check its filters and crops.")

    def _try_transforms(self, sample: Any, transforms: list[Any]) -> Any:
        for transform in transforms:
            if _mixes(transform):
                before_mixing = list(takewhile(lambda earlier: not _mixes(earlier), transforms))
                others = np.atleast_1d(transform.get_indexes(self)).tolist()
                sample["mix_results"] = [self._transformed(other % len(self), before_mixing) for other in others]
            sample = transform(sample)
            if sample is None:
                return None
        return sample

    def _read(self, index: int) -> dict[str, Any]:
        pixels = cv2.cvtColor(self.images[index].pixels(), cv2.COLOR_RGB2BGR)  # MMDetection starts from BGR
        rows = np.arange(self.starts[index], self.starts[index + 1])
        sample = {
            "img": pixels,
            "img_id": index,
            "img_shape": pixels.shape[:2],
            "ori_shape": pixels.shape[:2],
            "scale_factor": (1.0, 1.0),
            "gt_bboxes": HorizontalBoxes(self.boxes[rows], dtype=torch.float32),
            "gt_bboxes_labels": self.classes[rows],
            "gt_ignore_flags": np.zeros(len(rows), bool),
        }
        if self.outlines is not None:
            outlines = self.outlines.take(rows).to_lists()
            rings = [[np.array(ring) for ring in outline or [POINT_RING]] for outline in outlines]
            polygons = PolygonMasks(rings, *pixels.shape[:2])
            sample["gt_masks"] = polygons.to_bitmap() if self.mask_form == "bitmaps" else polygons
        return sample

    def batches(
        self, order: Iterable[list[Ticket]], collate: Callable[..., Any], device: torch.device
    ) -> Iterator[Any]:
        return loaders.batches(self, order, collate, loaders.count_for(device))


def has_outline(rings: list[NDArray[Any]]) -> bool:
    """Whether an object's rings are more than POINT_RING, wherever a pipeline has moved that."""
    return len(rings) > 1 or bool(np.ptp(rings[0].reshape(-1, 2), axis=0).any())


def _mixes(transform: Any) -> bool:
    """Whether it needs other images, as a mosaic does. The cached kinds bring their own."""
    return hasattr(transform, "get_indexes") and not hasattr(transform, "results_cache")
