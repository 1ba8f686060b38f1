"""Feature maps as rows: one for each position, holding its channels."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor


def as_rows(features: Tensor) -> Tensor:
    """(B, C, H, W) as (B·H·W, C). Free for channels-last features."""
    return features.permute(0, 2, 3, 1).reshape(-1, features.shape[1])


def patches(features: Tensor, stride: tuple[int, ...]) -> Tensor:
    """(positions, C·3·3): the zero-padded neighbourhoods that a convolution reads, in the order of its weights."""
    images, channels, height, width = features.shape
    rows, inside = _neighbours(images, height, width, stride)
    gathered = as_rows(features).index_select(0, rows) * inside
    return gathered.view(-1, 9, channels).transpose(1, 2).reshape(-1, 9 * channels)


@lru_cache(64)
def _neighbours(images: int, height: int, width: int, stride: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    numbered = torch.arange(images * height * width).view(images, height, width)
    rows = F.pad(numbered, (1, 1, 1, 1), value=-1).unfold(1, 3, stride[0]).unfold(2, 3, stride[1]).flatten()
    return rows.clamp(min=0), (rows >= 0)[:, None].float()
