"""torchvision's ConvNeXt as a backbone, for timm's weights."""

import re

import torchvision
from torch import Tensor, nn
from torchvision.models.convnext import LayerNorm2d

WIDTHS = {"tiny": [96, 192, 384, 768], "base": [128, 256, 512, 1024]}
_LAYERS = {"conv_dw": "block.0", "norm": "block.2", "mlp.fc1": "block.3", "mlp.fc2": "block.5", "gamma": "layer_scale"}


class ConvNeXt(nn.Module):
    """Gives four maps, at strides 4 to 32, each through a norm of its own."""

    def __init__(self, size: str) -> None:
        super().__init__()
        self.features = torchvision.models.get_model(f"convnext_{size}").features
        self.norms = nn.ModuleList(LayerNorm2d(width, eps=1e-6) for width in WIDTHS[size])

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        outputs = []
        for stage, norm in enumerate(self.norms):
            x = self.features[2 * stage : 2 * stage + 2](x)
            outputs.append(norm(x))
        return tuple(outputs)


def from_timm(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A timm checkpoint's tensors by their names in `ConvNeXt`, without the classifier."""
    renamed = {}
    for name, value in tensors.items():
        if block := re.fullmatch(r"stages\.(\d)\.blocks\.(\d+)\.(.+?)(\.weight|\.bias|)", name):
            own = f"{2 * int(block[1]) + 1}.{block[2]}.{_LAYERS[block[3]]}{block[4]}"
            renamed[f"features.{own}"] = value if block[4] else value[:, None, None]
        elif entry := re.fullmatch(r"(?:stem|stages\.(\d)\.downsample)\.(.+)", name):
            renamed[f"features.{2 * int(entry[1] or 0)}.{entry[2]}"] = value
    return renamed
