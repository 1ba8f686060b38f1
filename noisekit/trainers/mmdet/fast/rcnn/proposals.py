"""From every anchor's score to each image's best boxes."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
import torchvision
from torch import Tensor

from noisekit.trainers.mmdet.fast.rcnn.anchors import SHAPES_KEPT
from noisekit.trainers.mmdet.fast.rcnn.coding import decode, gather_boxes
from noisekit.trainers.transfer import upload

# NMS takes time by the square of its boxes, and on a GPU each call is a wait.
CPU_NMS_BOXES = 256
GPU_NMS_BOXES = 20_000


class Proposals(NamedTuple):
    boxes: Tensor  # (B, N, 4)
    is_valid: Tensor  # (B, N), since an image may have fewer


def propose(
    coder: Any, anchors: Tensor, logits: list[Tensor], offsets: list[Tensor], sizes: Tensor, settings: Any
) -> Proposals:
    """`anchors` are (A, 4). `logits` and `offsets` are a proposal head's maps, for each level."""
    images = len(sizes)
    scores_by_level = [level.permute(0, 2, 3, 1).reshape(images, -1) for level in logits]
    all_offsets = torch.cat([level.permute(0, 2, 3, 1).reshape(images, -1, 4) for level in offsets], dim=1)
    best = [scores.topk(min(settings.nms_pre, scores.shape[1])) for scores in scores_by_level]
    starts = accumulate((scores.shape[1] for scores in scores_by_level), initial=0)
    index = torch.cat([level.indices + start for level, start in zip(best, starts, strict=False)], dim=1)
    scores = torch.cat([level.values for level in best], dim=1)

    boxes = decode(coder, anchors[index], gather_boxes(all_offsets, index), sizes)
    is_small = ~(boxes[..., 2:] - boxes[..., :2] > settings.get("min_bbox_size", -1)).all(dim=2)
    boxes.masked_fill_(is_small[..., None], 0)  # a box without area suppresses none
    counts = tuple(level.indices.shape[1] for level in best)
    is_dropped = _suppressed(boxes, scores, counts, sizes, settings.nms.iou_threshold) | is_small

    scores, index = scores.masked_fill_(is_dropped, -torch.inf).topk(min(settings.max_per_img, sum(counts)))
    return Proposals(gather_boxes(boxes, index), scores > -torch.inf)


def _suppressed(boxes: Tensor, scores: Tensor, counts: tuple[int, ...], sizes: Tensor, threshold: float) -> Tensor:
    """(B, N) by NMS within each level of each image. The levels have `counts` boxes.

    Levels are set side by side, and images one under another, so that one call can take several.
    """
    images = len(boxes)
    apart = torch.addcmul(boxes, _places(images, counts, boxes.device), sizes.amax() + 1).flatten(0, 1)
    is_suppressed = torch.ones(len(apart), dtype=torch.bool, device=boxes.device)
    for span in _spans(counts * images, CPU_NMS_BOXES if boxes.is_cpu else GPU_NMS_BOXES):
        kept = torchvision.ops.nms(apart[span], scores.flatten()[span], threshold)
        is_suppressed[span].index_fill_(0, kept, False)
    return is_suppressed.view(images, -1)


@lru_cache(SHAPES_KEPT)
def _places(images: int, counts: tuple[int, ...], device: torch.device) -> Tensor:
    """(B, N, 4) each box's level and image, for both of its corners."""
    level = np.repeat(np.arange(len(counts)), counts)
    corner = np.stack(np.meshgrid(level, np.arange(images)), axis=-1)
    return upload(np.tile(corner, 2).astype(np.float32), device)


def _spans(counts: tuple[int, ...], most: int) -> Iterator[slice]:
    """Over groups of these sizes, as many whole groups at a time as `most` allows, and at least one."""
    start = 0
    end = 0
    for count in counts:
        if end > start and end + count - start > most:
            yield slice(start, end)
            start = end
        end += count
    yield slice(start, end)
