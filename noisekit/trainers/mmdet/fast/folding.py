"""Frozen BatchNorm, folded into the convolution before it.

With fixed statistics, a norm only scales and shifts. Doing that to the weights saves passes over the feature maps.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from noisekit.trainers.transfer import upload

Layout = tuple[torch.Size, tuple[int, ...], int]  # a weight's shape and strides, and where it starts among the others


def scale_and_shift(norms: Sequence[Any]) -> tuple[Tensor, Tensor]:
    """Of all the norms' channels together."""
    weight = torch.cat([norm.weight for norm in norms])
    bias = torch.cat([norm.bias for norm in norms])
    mean = torch.cat([norm.running_mean for norm in norms])
    variance = torch.cat([norm.running_var for norm in norms])
    scale = weight * torch.rsqrt(variance + norms[0].eps)
    return scale, bias - mean * scale


def fold_together(weights: list[Tensor], norms: list[Any]) -> list[tuple[Tensor, Tensor]]:
    """Each layer's weight and bias, in a dozen kernels where layer by layer takes several hundred."""
    scale, shift = scale_and_shift(norms)
    biases = shift.to(_working_dtype(shift)).split([weight.shape[0] for weight in weights])
    return list(zip(_Scaled.apply(scale, *weights), biases, strict=True))


def _working_dtype(tensor: Tensor) -> torch.dtype:
    """That to which autocast would cast each weight on its own."""
    kind = tensor.device.type
    return torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else tensor.dtype


class _Scaled(torch.autograd.Function):
    """The weights are laid end to end as they lie in memory, and cut into rows that each lie within one channel.

    Autograd could do this by itself, but with several nodes for each weight, which the host pays for.
    """

    @staticmethod
    def forward(context: Any, scale: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
        shapes = tuple(weight.shape for weight in weights)
        starts = accumulate((shape.numel() for shape in shapes), initial=0)
        context.layouts = list(zip(shapes, (weight.stride() for weight in weights), starts, strict=False))
        channels = _channels_of_rows(shapes, scale.device)
        rows = _joined(weights).view(len(channels), -1)
        row_scales = scale.index_select(0, channels)[:, None]
        context.save_for_backward(rows, row_scales, channels, scale)
        scaled = torch.mul(rows, row_scales, out=torch.empty_like(rows, dtype=_working_dtype(rows)))
        return _parted(scaled, context.layouts)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        rows, row_scales, channels, scale = context.saved_tensors
        laid_out = [_laid_out(gradient, layout) for gradient, layout in zip(gradients, context.layouts, strict=True)]
        grad_rows = _joined(laid_out).view_as(rows)
        grad_scale = torch.zeros_like(scale).index_add_(0, channels, (grad_rows * rows).sum(dim=1))
        return grad_scale, *_parted(grad_rows * row_scales, context.layouts)


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return torch.cat([tensor.as_strided((tensor.numel(),), (1,)) for tensor in tensors])


def _parted(rows: Tensor, layouts: list[Layout]) -> tuple[Tensor, ...]:
    return tuple(rows.as_strided(*layout) for layout in layouts)


def _laid_out(gradient: Tensor, layout: Layout) -> Tensor:
    """A convolution gives its gradient in the layout that it worked in, which need not be the weight's."""
    shape, strides, _ = layout
    if shape[2:] == (1, 1):
        return gradient.contiguous()  # every layout of such a weight is the same
    return gradient.contiguous(memory_format=torch.channels_last if strides[1] == 1 else torch.contiguous_format)


@cache
def _channels_of_rows(shapes: tuple[torch.Size, ...], device: torch.device) -> Tensor:
    fan_ins = [math.prod(shape[1:]) for shape in shapes]
    rows_a_channel = np.repeat(np.array(fan_ins) // math.gcd(*fan_ins), [shape[0] for shape in shapes])
    return upload(np.repeat(np.arange(len(rows_a_channel)), rows_a_channel), device)
