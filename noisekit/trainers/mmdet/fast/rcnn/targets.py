"""Which boxes are to learn which object: MMDetection's MaxIoUAssigner and RandomSampler, for a whole batch.

An assignment is, as there, an object's number from 1, or NEGATIVE, or IGNORED.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from noisekit.trainers.mmdet.fast.rcnn.batch import Truth

NEGATIVE = 0
IGNORED = -1
MIN_UNION = 1e-6  # as in the stock code
# Pairs of an object and a box at once. A CPU's should stay in its cache, and a GPU's within a gigabyte.
CPU_PAIRS = 2**18
GPU_PAIRS = 2**25
POSITIVE_KEY = 2  # is added to a positive's random key, so that it sorts before every negative


class Sample(NamedTuple):
    """(B, K) boxes, with the positives first. Where an image has too few, the last are IGNORED."""

    chosen: Tensor  # their places among the N
    assigned: Tensor


def assign(assigner: Any, boxes: Tensor, is_valid: Tensor, truth: Truth) -> Tensor:
    """(B, N) for `boxes` that are laid out as (B or 1, 4, N), since an axis at a time is far quicker."""
    sides = boxes[:, 2:] - boxes[:, :2]
    areas = sides[:, :1] * sides[:, 1:]
    is_invalid = ~is_valid[:, None]
    block = max(1, (CPU_PAIRS if boxes.is_cpu else GPU_PAIRS) // is_valid.numel())

    best = nearest = claimed = None
    for objects, numbers in zip(truth.boxes.split(block, dim=1), truth.numbers.split(block, dim=1), strict=True):
        ious = _ious(objects, boxes, areas).masked_fill_(is_invalid, -1)
        block_best, place = ious.max(dim=1)
        block_nearest = numbers.gather(1, place)
        if best is None or nearest is None:
            best = block_best
            nearest = block_nearest
        else:
            nearest = torch.where(block_best > best, block_nearest, nearest)
            best = torch.maximum(best, block_best)
        if assigner.match_low_quality:
            block_claimed = _claimed(ious, numbers, assigner.min_pos_iou)
            claimed = block_claimed if claimed is None else torch.maximum(claimed, block_claimed)
    assert best is not None and nearest is not None

    assigned = nearest.masked_fill_(~(best >= assigner.pos_iou_thr), IGNORED)  # so is a box that is not finite
    assigned.masked_fill_(is_valid & (best < min(assigner.neg_iou_thr, assigner.pos_iou_thr)), NEGATIVE)
    return assigned if claimed is None else torch.where(claimed > 0, claimed, assigned)


def _ious(objects: Tensor, boxes: Tensor, areas: Tensor) -> Tensor:
    """(B, G, N), to the last bit as the stock code has them, since equal overlaps decide assignments."""
    object_lower, object_upper = objects[..., None].chunk(2, dim=2)  # (B, G, 2, 1)
    lower, upper = boxes[:, None].chunk(2, dim=2)  # (B, 1, 2, N)
    shared = torch.minimum(object_upper, upper).sub_(torch.maximum(object_lower, lower)).clamp_(min=0)
    intersections = shared[:, :, 0] * shared[:, :, 1]
    object_sides = object_upper - object_lower
    object_areas = object_sides[:, :, 0] * object_sides[:, :, 1]  # CUDA would compile `prod` at run time
    unions = (object_areas + areas).sub_(intersections).clamp_(min=MIN_UNION)
    return intersections.div_(unions)


def _claimed(ious: Tensor, numbers: Tensor, least_iou: float) -> Tensor:
    """(B, N) each object claims the boxes that it overlaps most, and the last to claim one keeps it. None is 0."""
    most = ious.amax(dim=2, keepdim=True)
    claimants = numbers[..., None] * (most >= least_iou)
    return ((ious == most) * claimants).amax(dim=1)


def sample(sampler: Any, assigned: Tensor) -> Sample:
    """The boxes with the highest random keys are a uniform draw without replacement."""
    count = min(sampler.num, assigned.shape[1])
    most_positives = min(int(sampler.num * sampler.pos_fraction), count)
    keys = torch.rand(assigned.shape, device=assigned.device)
    positive_keys, positives = (keys + POSITIVE_KEY).masked_fill_(assigned <= NEGATIVE, -1).topk(most_positives)
    keys.masked_fill_(assigned != NEGATIVE, -1).scatter_reduce_(1, positives, positive_keys, "amax")
    keys, index = keys.topk(count)
    return Sample(index, assigned.gather(1, index).masked_fill_(keys < 0, IGNORED))
