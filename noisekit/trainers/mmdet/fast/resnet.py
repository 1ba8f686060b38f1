"""A ResNet whose frozen BatchNorm is folded into its convolutions."""

from typing import Any

import torch
from mmdet.models import ResNet
from torch import Tensor, nn


def _conv_norm(conv: nn.Conv2d, norm: nn.Module, features: Tensor) -> Tensor:
    """With fixed statistics, a norm only scales and shifts. Doing that to the weights saves passes over the map."""
    if not isinstance(norm, nn.BatchNorm2d) or norm.training or features.numel() < conv.weight.numel():
        return norm(conv(features))
    assert norm.running_var is not None and norm.running_mean is not None
    scale = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
    weight = conv.weight * scale[:, None, None, None]
    bias = norm.bias - norm.running_mean * scale
    return conv._conv_forward(features, weight, bias)


def _block(block: Any, features: Tensor) -> Tensor:
    shortcut = features
    if block.downsample is not None:
        shortcut = _conv_norm(block.downsample[0], block.downsample[1], features)
    features = _conv_norm(block.conv1, block.norm1, features)
    features = _conv_norm(block.conv2, block.norm2, features.relu_())
    if hasattr(block, "conv3"):
        features = _conv_norm(block.conv3, block.norm3, features.relu_())
    return features.add_(shortcut).relu_()


class FoldedResNet(ResNet):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        if self.deep_stem or self.avg_down or self.dcn or self.plugins or self.with_cp:
            return super().forward(x)
        features = _conv_norm(self.conv1, self.norm1, x)
        features = self.maxpool(features).relu_()  # the two commute, and this way the ReLU has less to do
        outputs = []
        for name in self.res_layers:
            for block in getattr(self, name):
                features = _block(block, features)
            outputs.append(features)
        return tuple(outputs[index] for index in self.out_indices)
