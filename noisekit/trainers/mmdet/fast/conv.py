"""Convolution that suits a CPU in fp32. Anywhere else it is the stock one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from noisekit.trainers.mmdet.fast import winograd
from noisekit.trainers.mmdet.fast.rows import as_rows, patches

# Below these, Winograd's transforms cost more than they save.
WINOGRAD_CHANNELS = 128  # or half as many, on a map that stays in the cache
CACHED_POSITIONS = 8192
WINOGRAD_POSITIONS = 1000
WINOGRAD_POSITIONS_A_CHANNEL = 3


class CpuConv(nn.Conv2d):
    """Picks the memory layout and the algorithm that are quickest for its size."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not input.is_cpu or len(input) == 0 or torch.is_autocast_enabled("cpu") or self.groups > 1:
            return super()._conv_forward(input, weight, bias)
        strided = input[:, :, :: self.stride[0], :: self.stride[1]]
        batch, _, height, width = strided.shape
        positions = batch * height * width
        is_1x1 = self.kernel_size == (1, 1) and self.padding == (0, 0)
        is_3x3 = self.kernel_size == (3, 3) and self.padding == (1, 1) and self.dilation == (1, 1)

        if is_1x1 and not input.is_contiguous():
            return _linear_on_rows(as_rows(strided), weight, bias, strided.shape)
        if is_3x3 and positions <= self.out_channels:
            # On so small a map, the library spends longer repacking the weights than using them.
            return _linear_on_rows(patches(input, self.stride), weight, bias, strided.shape)
        if is_3x3 and self.stride == (1, 1) and self._repays_winograd(positions):
            return winograd.conv3x3(input, weight, bias)
        # Channels-last is quicker forwards, and several times slower for the weights' gradient.
        is_learning = weight.requires_grad and torch.is_grad_enabled()
        layout = torch.contiguous_format if is_learning else torch.channels_last
        return super()._conv_forward(input.contiguous(memory_format=layout), weight, bias)

    def _repays_winograd(self, positions: int) -> bool:
        narrow, wide = sorted((self.in_channels, self.out_channels))
        least_channels = WINOGRAD_CHANNELS // 2 if positions <= CACHED_POSITIONS else WINOGRAD_CHANNELS
        return narrow >= least_channels and positions >= max(WINOGRAD_POSITIONS, WINOGRAD_POSITIONS_A_CHANNEL * wide)


def _linear_on_rows(rows: Tensor, weight: Tensor, bias: Tensor | None, shape: torch.Size) -> Tensor:
    """A convolution as one product, given a row of inputs for each position of a map of this `shape`."""
    batch, _, height, width = shape
    output = F.linear(rows, weight.flatten(1), bias)
    return _Unview.apply(output.view(batch, height, width, -1).permute(0, 3, 1, 2))


class _Unview(torch.autograd.Function):
    """The same memory as a tensor of its own. Working in place on a view makes autograd copy its whole gradient."""

    @staticmethod
    def forward(context: object, view: Tensor) -> Tensor:
        return view.detach()

    @staticmethod
    def backward(context: object, *gradients: Tensor) -> Tensor:
        return gradients[0]
