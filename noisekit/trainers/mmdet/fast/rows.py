"""Feature maps as rows: one for each position, holding its channels."""

import torch
from torch import Tensor


def as_rows(features: Tensor) -> Tensor:
    """(B, C, H, W) as (B·H·W, C). Free for channels-last features."""
    return features.permute(0, 2, 3, 1).reshape(-1, features.shape[1])


def patches(features: Tensor, image: Tensor, y: Tensor, x: Tensor) -> Tensor:
    """(K, C·3·3): the zero-padded neighbourhoods of K positions, in the order of a convolution's weights."""
    _, channels, height, width = features.shape
    around = torch.arange(-1, 2, device=y.device)
    y = y[:, None, None] + around[:, None]  # (K, 3, 1)
    x = x[:, None, None] + around  # (K, 1, 3)
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    rows = (image[:, None, None] * height + y.clamp(0, height - 1)) * width + x.clamp(0, width - 1)
    gathered = as_rows(features).index_select(0, rows.flatten()) * inside.reshape(-1, 1)
    return gathered.view(-1, 9, channels).transpose(1, 2).reshape(-1, 9 * channels)
