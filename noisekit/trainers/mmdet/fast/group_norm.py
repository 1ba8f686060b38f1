"""GroupNorm that keeps bf16 features in bf16."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class GroupNorm(nn.GroupNorm):
    """CUDA's autocast would copy each map to fp32 and back.

    The kernel takes its sums in fp32 either way. Its weights, and the statistics that it keeps for the gradient, are
    rounded to bf16, as a convolution's weights are.
    """

    def __init__(self, num_channels: int, num_groups: int, **options: Any) -> None:
        super().__init__(num_groups, num_channels, **options)  # mmcv gives the channels first

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu or input.dtype != torch.bfloat16 or not self.affine:
            return super().forward(input)
        with torch.autocast(input.device.type, enabled=False):
            return F.group_norm(input, self.num_groups, self.weight.bfloat16(), self.bias.bfloat16(), self.eps)
