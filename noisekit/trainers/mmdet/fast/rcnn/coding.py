"""Boxes as offsets from other boxes, as MMDetection's DeltaXYWHBBoxCoder has them. Boxes are (..., 4) corners."""

import math
from typing import Any

import torch
from torch import Tensor

from noisekit.trainers.transfer import constant

MOST_LOG_RATIO = math.log(1000 / 16)  # of a decoded side to its prior's


def _centres_and_sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    lower, upper = boxes.chunk(2, dim=-1)
    return (lower + upper).mul_(0.5), upper - lower


def encode(coder: Any, priors: Tensor, boxes: Tensor) -> Tensor:
    prior_centres, prior_sides = _centres_and_sides(priors)
    centres, sides = _centres_and_sides(boxes)
    offsets = torch.cat([(centres - prior_centres) / prior_sides, (sides / prior_sides).log_()], dim=-1)
    return offsets.div_(constant(tuple(coder.stds), offsets.device))


def decode(coder: Any, priors: Tensor, offsets: Tensor, sizes: Tensor) -> Tensor:
    """Clipped to images of these (..., 2) widths and heights."""
    prior_centres, prior_sides = _centres_and_sides(priors)
    shifts, log_ratios = (offsets * constant(tuple(coder.stds), offsets.device)).chunk(2, dim=-1)
    centres = prior_centres + prior_sides * shifts
    half_sides = log_ratios.clamp(-MOST_LOG_RATIO, MOST_LOG_RATIO).exp_().mul_(prior_sides).mul_(0.5)
    corners = torch.stack([centres - half_sides, centres + half_sides], dim=-2)
    return corners.clamp_(min=0).clamp_(max=sizes[..., None, :]).flatten(-2)


def gather_boxes(boxes: Tensor, index: Tensor) -> Tensor:
    """(B, K, 4) from (B, N, 4), by a (B, K) index."""
    return boxes.gather(1, index[..., None].expand(-1, -1, 4))
