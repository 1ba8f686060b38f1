"""Convolution that suits a CPU in fp32. Anywhere else it is the stock one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from noisekit.trainers.mmdet.fast import winograd
from noisekit.trainers.mmdet.fast.rows import as_rows, patches

# Below these, Winograd's transforms cost more than they save.
WINOGRAD_CHANNELS = 128
WINOGRAD_POSITIONS = 1000


class CpuConv(nn.Conv2d):
    """Picks the memory layout and the algorithm that are quickest for its size."""

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not (input.is_cpu and len(input)) or torch.is_autocast_enabled("cpu") or self.groups > 1:
            return super()._conv_forward(input, weight, bias)
        strided = input[:, :, :: self.stride[0], :: self.stride[1]]
        batch, _, height, width = strided.shape
        positions, is_3x3 = (
            batch * height * width,
            (self.kernel_size, self.padding, self.dilation) == ((3, 3), (1, 1), (1, 1)),
        )
        if (self.kernel_size, self.padding) == ((1, 1), (0, 0)) and not input.is_contiguous():
            rows = as_rows(strided)
        elif is_3x3 and positions <= self.out_channels:
            # On so small a map, the library spends longer repacking the weights than using them.
            image, y, x = torch.cartesian_prod(*map(torch.arange, (batch, height, width))).T
            rows = patches(input, image, y * self.stride[0], x * self.stride[1])
        elif is_3x3 and self.stride == (1, 1) and self._repays_winograd(positions):
            return winograd.conv3x3(input, weight, bias)
        else:
            # Channels-last is quicker forwards, and several times slower for the weights' gradient.
            learning = weight.requires_grad and torch.is_grad_enabled()
            layout = torch.contiguous_format if learning else torch.channels_last
            return super()._conv_forward(input.contiguous(memory_format=layout), weight, bias)
        return _Unview.apply(F.linear(rows, weight.flatten(1), bias).view(batch, height, width, -1).permute(0, 3, 1, 2))

    def _repays_winograd(self, positions: int) -> bool:
        narrow, wide = sorted((self.in_channels, self.out_channels))
        return narrow >= WINOGRAD_CHANNELS and positions >= max(WINOGRAD_POSITIONS, 3 * wide)


class _Unview(torch.autograd.Function):
    """The same memory as a tensor of its own. Working in place on a view makes autograd copy its whole gradient."""

    @staticmethod
    def forward(context: object, view: Tensor) -> Tensor:
        return view.detach()

    @staticmethod
    def backward(context: object, *gradients: Tensor) -> Tensor:
        return gradients[0]
