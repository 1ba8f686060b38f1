"""A ResNet that suits a CPU in fp32."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import ResNet
from torch import Tensor, nn

from noisekit.train.rows import patches


def _is_cpu_fp32(features: Tensor) -> bool:
    return features.is_cpu and not torch.is_autocast_enabled("cpu")


class CpuConv(nn.Conv2d):
    """Picks the memory layout and the kernel that are quickest for its size."""

    def forward(self, input: Tensor) -> Tensor:
        if not _is_cpu_fp32(input):
            return super().forward(input)
        batch, _, height, width = input.shape
        rows, columns = torch.arange(0, height, self.stride[0]), torch.arange(0, width, self.stride[1])
        is_plain = (self.kernel_size, self.padding, self.dilation, self.groups) == ((3, 3), (1, 1), (1, 1), 1)
        if is_plain and batch * len(rows) * len(columns) <= self.out_channels:
            # On so small a map, the library spends longer repacking the weights than using them.
            image, y, x = torch.cartesian_prod(torch.arange(batch), rows, columns).T
            output = F.linear(patches(input, image, y, x), self.weight.flatten(1), self.bias)
            return output.view(batch, len(rows), len(columns), -1).permute(0, 3, 1, 2)
        # Channels-last is quicker forwards, and several times slower for the weights' gradient.
        learning = self.weight.requires_grad and torch.is_grad_enabled()
        return super().forward(
            input.contiguous(memory_format=torch.contiguous_format if learning else torch.channels_last)
        )


class CpuResNet(ResNet):
    def __init__(self, conv_cfg: Any = None, **options: Any) -> None:
        super().__init__(conv_cfg=conv_cfg or (None if options.get("dcn") else {"type": CpuConv}), **options)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """The neck learns, so it gets the layout that suits learning."""
        return tuple(level.contiguous() if _is_cpu_fp32(level) else level for level in super().forward(x))
