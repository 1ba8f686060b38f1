"""Batches for MMDetection's models. What a step sees depends only on the seed and the step."""

import math
import random
import signal
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.structures.bbox import HorizontalBoxes
from mmdet.structures.mask import PolygonMasks
from mmdet.utils import register_all_modules
from mmengine.dataset import pseudo_collate
from torch.utils.data import DataLoader, Dataset

from noisekit.data.annotations import Image, corners
from noisekit.data.pictures import Split
from noisekit.data.polygons import starts_of
from noisekit.files import digest
from noisekit.train.architectures import Config

Ticket = tuple[int, int]  # an image, and the seed of its augmentation
MAX_LOADERS = 8


def seed_for(*purpose: int | str) -> int:
    return int(digest(purpose)[:8], 16)


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def batch_order(images: tuple[Image, ...], batch_size: int, seed: int, start: int) -> Iterator[list[Ticket]]:
    """The batches from step `start` on. Wide and tall images are batched apart, to save padding."""
    epoch, skip = divmod(start, math.ceil(len(images) / batch_size))
    while True:
        batches: list[list[Ticket]] = []
        waiting: tuple[list[Ticket], list[Ticket]] = [], []
        # RandomState, because NumPy keeps its stream the same in every version.
        shuffle = np.random.RandomState(seed_for(seed, "order", epoch))
        order, seeds = shuffle.permutation(len(images)), shuffle.randint(2**31, size=len(images))
        for ticket in zip(order.tolist(), seeds.tolist(), strict=True):
            group = waiting[images[ticket[0]].width < images[ticket[0]].height]
            group.append(ticket)
            if len(group) == batch_size:
                batches.append(group.copy())
                group.clear()
        rest = waiting[0] + waiting[1]
        batches += [rest[first : first + batch_size] for first in range(0, len(rest), batch_size)]
        yield from islice(batches, skip, None)
        epoch, skip = epoch + 1, 0


class Samples(Dataset[Any]):
    """Images and their objects, through a pipeline. Images without objects stay; crowds are not learnt.

    Masks stay polygons, so that noise of under a pixel survives resizing.
    """

    def __init__(self, split: Split, pipeline: list[Config]) -> None:
        labels = split.labels.take(~split.labels.crowd)
        labels = labels.take(np.argsort(labels.image, kind="stable"))
        self.pictures = split.pictures
        self.starts = starts_of(np.bincount(labels.image, minlength=len(labels.images)))
        self.boxes, self.classes, self.outlines = corners(labels.boxes), labels.label, labels.outlines()
        register_all_modules()
        self.pipeline = Compose(
            [step | {"scale": tuple(step["scale"])} if "scale" in step else step for step in pipeline]
        )

    def __getitem__(self, ticket: Ticket) -> Any:
        index, seed = ticket
        np.random.seed(seed)
        random.seed(seed)
        pixels = np.ascontiguousarray(self.pictures[index].pixels()[..., ::-1])  # MMDetection starts from BGR
        rows = np.arange(self.starts[index], self.starts[index + 1])
        # An object without a mask gets a single point, which the mask head passes over.
        masks = [list(map(np.array, rings or [[0.0] * 6])) for rings in self.outlines.take(rows).to_lists()]
        return self.pipeline(
            {
                "img": pixels,
                "img_id": index,
                "img_shape": pixels.shape[:2],
                "ori_shape": pixels.shape[:2],
                "gt_bboxes": HorizontalBoxes(self.boxes[rows], dtype=torch.float32),
                "gt_bboxes_labels": self.classes[rows],
                "gt_ignore_flags": np.zeros(len(rows), bool),
                "gt_masks": PolygonMasks(masks, *pixels.shape[:2]),
            }
        )

    def batches(self, order: Iterable[list[Ticket]], device: torch.device) -> Iterator[Any]:
        """A GPU is fed by other processes. On a CPU they would only take cores from the model."""
        workers = min(MAX_LOADERS, torch.get_num_threads()) if device.type == "cuda" else 0
        loader = DataLoader(
            self, batch_sampler=order, collate_fn=pseudo_collate, num_workers=workers, worker_init_fn=_outlast_signals
        )
        return iter(loader)


def _outlast_signals(worker: int) -> None:
    """Signals reach the whole process group. A loader that died of one would stop the trainer from saving."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
