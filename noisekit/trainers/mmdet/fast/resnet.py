"""A ResNet whose frozen BatchNorm is folded into its convolutions."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import torch
from mmdet.models import ResNet
from torch import Tensor, nn

from noisekit.trainers.mmdet.fast.folding import fold_together, scale_and_shift

Folded = dict[nn.Module, tuple[Tensor, Tensor]]  # a convolution's weight and bias


class _Layer(NamedTuple):
    conv: Any
    norm: Any

    @property
    def is_fixed(self) -> bool:
        return isinstance(self.norm, nn.BatchNorm2d) and not self.norm.training


def _conv_norm(layer: _Layer, features: Tensor, folded: Folded) -> Tensor:
    conv, norm = layer
    if conv in folded:
        return torch.conv2d(features, *folded[conv], conv.stride, conv.padding, conv.dilation, conv.groups)
    if not layer.is_fixed or features.numel() < conv.weight.numel():
        return norm(conv(features))
    scale, shift = scale_and_shift([norm])
    return conv._conv_forward(features, conv.weight * scale[:, None, None, None], shift)


class _Block(NamedTuple):
    layers: list[_Layer]
    shortcut: _Layer | None

    @classmethod
    def of(cls, block: Any) -> _Block:
        layers = [_Layer(block.conv1, block.norm1), _Layer(block.conv2, block.norm2)]
        if hasattr(block, "conv3"):
            layers.append(_Layer(block.conv3, block.norm3))
        return cls(layers, _Layer(*block.downsample) if block.downsample else None)

    def __call__(self, features: Tensor, folded: Folded) -> Tensor:
        shortcut = _conv_norm(self.shortcut, features, folded) if self.shortcut else features
        for layer in self.layers[:-1]:
            features = _conv_norm(layer, features, folded).relu_()
        return _conv_norm(self.layers[-1], features, folded).add_(shortcut).relu_()


class FoldedResNet(ResNet):
    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        if self.deep_stem or self.avg_down or self.dcn or self.plugins or self.with_cp:
            return super().forward(x)
        folded = {} if x.is_cpu else self._folded()  # a CPU does better to keep each layer in its cache
        features = _conv_norm(_Layer(self.conv1, self.norm1), x, folded)
        features = self.maxpool(features).relu_()  # the two commute, and this way the ReLU has less to do
        outputs = []
        for stage in self._stages:
            for block in stage:
                features = block(features, folded)
            outputs.append(features)
        return tuple(outputs[index] for index in self.out_indices)

    @cached_property
    def _stages(self) -> list[list[_Block]]:
        return [[_Block.of(block) for block in getattr(self, name)] for name in self.res_layers]

    def _layers(self) -> Iterator[_Layer]:
        for stage in self._stages:
            for block in stage:
                yield from block.layers
                if block.shortcut:
                    yield block.shortcut

    def _folded(self) -> Folded:
        folded: Folded = {}
        for convs, norms in self._fixed_groups:
            pairs = fold_together([conv.weight for conv in convs], norms)
            folded.update(zip(convs, pairs, strict=True))
        return folded

    @cached_property
    def _fixed_groups(self) -> list[tuple[list[Any], list[Any]]]:
        """Convolutions and their norms. Frozen layers are apart from those that learn, or they would get gradients."""
        fixed = [layer for layer in self._layers() if layer.is_fixed]
        groups = [list(layers) for _, layers in groupby(fixed, key=lambda layer: layer.conv.weight.requires_grad)]
        return [([layer.conv for layer in group], [layer.norm for layer in group]) for group in groups]

    def train(self, mode: bool = True) -> None:
        """It decides which layers are fixed, and which are frozen."""
        self.__dict__.pop("_fixed_groups", None)
        super().train(mode)
