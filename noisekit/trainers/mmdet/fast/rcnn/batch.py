"""A batch as a few padded arrays. A loader makes it, so the trainer has little to unpack or to copy."""

import math
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from numpy.typing import NDArray
from torch import Tensor

from noisekit.data.polygons import Ints, Polygons
from noisekit.trainers.mmdet.samples import has_outline
from noisekit.trainers.transfer import upload


class Batch(NamedTuple):
    """On the host. Only the pixels are a tensor, since each tensor takes a loader a round trip to hand over."""

    pixels: Tensor  # (B, 3, H, W), with the channels in the model's order
    extents: Ints  # (B, 2) the width and height that each image fills
    sizes: NDArray[np.float32]  # (B, 2) those that boxes are clipped to
    boxes: NDArray[np.float32]  # (B, G, 4) corners
    labels: Ints  # (B, G), and -1 for padding
    outlines: Polygons | None  # B·G objects


class Truth(NamedTuple):
    """What the device needs of a batch's labels."""

    boxes: Tensor  # (B, G, 4)
    numbers: Tensor  # (B, G) from 1, and -1 for padding
    sizes: Tensor  # (B, 1, 2)
    padded_sizes: Tensor  # (B, 1, 2) that each image would have in a batch of its own


def collate(samples: list[Any], *, divisor: int, flips_channels: bool) -> Batch:
    """`samples` are what MMDetection's PackDetInputs gives."""
    images = [sample["inputs"] for sample in samples]
    objects = [sample["data_samples"].gt_instances for sample in samples]
    extents = np.array([(image.shape[2], image.shape[1]) for image in images])
    width, height = (math.ceil(side / divisor) * divisor for side in extents.max(axis=0))
    most_objects = max(1, *map(len, objects))

    dtype = reduce(torch.promote_types, (image.dtype for image in images))  # an augmentation may make some float
    pixels = torch.zeros(len(images), 3, height, width, dtype=dtype)
    boxes = np.zeros((len(images), most_objects, 4), np.float32)
    labels = np.full((len(images), most_objects), -1)
    for index, (image, instances) in enumerate(zip(images, objects, strict=True)):
        pixels[index, :, : image.shape[1], : image.shape[2]] = image.flip(0) if flips_channels else image
        boxes[index, : len(instances)] = get_box_tensor(instances.bboxes).numpy()
        labels[index, : len(instances)] = instances.labels.numpy()
    sizes = np.array([sample["data_samples"].img_shape[::-1] for sample in samples], np.float32)
    outlines = _outlines(objects, most_objects) if "masks" in objects[0] else None
    return Batch(pixels, extents, sizes, boxes, labels, outlines)


def _outlines(objects: list[Any], most_objects: int) -> Polygons:
    outlines: list[list[list[float]]] = []
    for instances in objects:
        outlines += [[ring.tolist() for ring in rings] if has_outline(rings) else [] for rings in instances.masks.masks]
        outlines += [[]] * (most_objects - len(instances))
    return Polygons.from_lists(outlines)


def normalised(batch: Batch, preprocessor: Any, device: torch.device) -> Tensor:
    """The model's input, as its stock `preprocessor` would give it."""
    images = (upload(batch.pixels, device) - preprocessor.mean).div_(preprocessor.std)
    for image, (width, height) in zip(images, batch.extents.tolist(), strict=True):
        for padding in (image[:, height:], image[:, :, width:]):
            if padding.numel():
                padding.zero_()
    return images


def truth_of(batch: Batch, divisor: int, device: torch.device) -> Truth:
    numbers = np.where(batch.labels >= 0, np.arange(batch.labels.shape[1]) + 1, -1).astype(np.int32)
    padded_sizes = (np.ceil(batch.extents / divisor) * divisor).astype(np.float32)
    return Truth(
        boxes=upload(batch.boxes, device),
        numbers=upload(numbers, device),
        sizes=upload(batch.sizes[:, None], device),
        padded_sizes=upload(padded_sizes[:, None], device),
    )
