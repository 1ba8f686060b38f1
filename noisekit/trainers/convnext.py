"""torchvision's ConvNeXt as a backbone, for timm's weights."""

import re

import torchvision
from torch import Tensor, nn
from torchvision.models.convnext import LayerNorm2d

WIDTHS = {"tiny": [96, 192, 384, 768], "base": [128, 256, 512, 1024]}
_LAYERS = {"conv_dw": "block.0", "norm": "block.2", "mlp.fc1": "block.3", "mlp.fc2": "block.5", "gamma": "layer_scale"}
_IN_BLOCK = re.compile(r"stages\.(\d)\.blocks\.(\d+)\.(.+?)(\.weight|\.bias|)")
_IN_DOWNSAMPLING = re.compile(r"(?:stem|stages\.(\d)\.downsample)\.(.+)")
_MMPRETRAIN_LAYERS = {
    "block.0": "depthwise_conv",
    "block.2": "norm",
    "block.3": "pointwise_conv1",
    "block.5": "pointwise_conv2",
    "layer_scale": "gamma",
}
_OWN_BLOCK = re.compile(r"backbone\.features\.([1357])\.(\d+)\.(block\.\d|layer_scale)(\..+)?")
_OWN_DOWNSAMPLING = re.compile(r"backbone\.features\.([0246])\.(.+)")


class ConvNeXt(nn.Module):
    """Gives four maps, at strides 4 to 32, each through a norm of its own."""

    def __init__(self, size: str) -> None:
        super().__init__()
        self.features = torchvision.models.get_model(f"convnext_{size}").features
        self.norms = nn.ModuleList(LayerNorm2d(width, eps=1e-6) for width in WIDTHS[size])

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        outputs = []
        for stage, norm in enumerate(self.norms):
            x = self.features[2 * stage : 2 * stage + 2](x)  # its downsampling, then its blocks
            outputs.append(norm(x))
        return tuple(outputs)


def from_timm(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A timm checkpoint's tensors by their names in `ConvNeXt`, without the classifier."""
    renamed = {}
    for name, value in tensors.items():
        if match := _IN_BLOCK.fullmatch(name):
            stage, block, layer, suffix = match.groups()
            if layer == "gamma":
                value = value[:, None, None]  # (C,) in timm, and (C, 1, 1) in torchvision
            renamed[f"features.{2 * int(stage) + 1}.{block}.{_LAYERS[layer]}{suffix}"] = value
        elif match := _IN_DOWNSAMPLING.fullmatch(name):
            stage, rest = match.groups(default="0")  # the stem is the first stage's downsampling
            renamed[f"features.{2 * int(stage)}.{rest}"] = value
    return renamed


def mmpretrain_config(size: str) -> dict[str, object]:
    """MMPreTrain's equal of `ConvNeXt`."""
    return {"type": "mmpretrain.ConvNeXt", "arch": size, "out_indices": [0, 1, 2, 3], "gap_before_final_norm": False}


def to_mmpretrain(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A detector's tensors, with those of its backbone under their names in that."""
    renamed = {}
    for name, value in tensors.items():
        if match := _OWN_BLOCK.fullmatch(name):
            place, block, layer, suffix = match.groups(default="")
            name = f"backbone.stages.{int(place) // 2}.{block}.{_MMPRETRAIN_LAYERS[layer]}{suffix}"
            if layer == "layer_scale":
                value = value.flatten()
        elif match := _OWN_DOWNSAMPLING.fullmatch(name):
            place, rest = match.groups()
            name = f"backbone.downsample_layers.{int(place) // 2}.{rest}"
        renamed[name.replace("backbone.norms.", "backbone.norm")] = value
    return renamed
