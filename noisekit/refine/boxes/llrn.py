"""The localisation label refinement network of Bär et al. (2023), at full size."""

from collections.abc import Sequence
from typing import Any

import PIL.Image
import torch
from torch import Tensor, nn
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign

from noisekit.data.polygons import Floats
from noisekit.refine.boxes.network import GRID, Look, Network, Scene
from noisekit.trainers import Precision, convnext

SIDE = 512  # px, of the resized image
CHANNELS = 256
POOLED = 11  # the side of RoIAlign's output
HIDDEN = 4096
LEVELS = ["4", "8", "16", "32"]  # by their strides
TYPICAL_ERROR = 0.04  # of an offset; calibration corrects it


class Llrn(Network):
    """A frozen ConvNeXt-T on the whole image, an FPN, RoIAlign on the box, two hidden layers, and four offsets."""

    one_box_a_scene = False
    learns_passes = True

    def __init__(self, precision: Precision) -> None:
        super().__init__(precision)
        self.backbone = convnext.ConvNeXt("tiny")
        self.backbone.features.requires_grad_(False)
        self.neck = FeaturePyramidNetwork(convnext.WIDTHS["tiny"], CHANNELS)
        self.pool = MultiScaleRoIAlign(LEVELS, POOLED, sampling_ratio=-1)
        self.hidden = nn.Sequential(
            nn.Flatten(), nn.Linear(CHANNELS * POOLED**2, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()
        )
        self.offsets = nn.Linear(HIDDEN, 4)
        nn.init.normal_(self.offsets.weight, std=0.001)
        nn.init.zeros_(self.offsets.bias)

    def load_backbone(self, tensors: dict[str, Tensor]) -> None:
        self.backbone.load_state_dict(self.backbone.state_dict() | convnext.from_timm(tensors))

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        learnt = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return [{"params": learnt, "lr": learning_rate}]

    def scene(self, image: PIL.Image.Image, boxes: Floats) -> Scene:
        width, height = image.size
        resized = image.resize((SIDE, SIDE), PIL.Image.Resampling.BILINEAR)
        return Scene(resized, boxes * SIDE / (width, height, width, height))

    def encode(self, images: Sequence[PIL.Image.Image]) -> dict[str, Tensor]:
        self.backbone.eval()
        with self.autocast():
            stages = self.backbone(self.as_input(images))
            maps = self.neck(dict(zip(LEVELS, stages, strict=True)))
        return {level: features.float() for level, features in maps.items()}

    def look(self, encoded: dict[str, Tensor], owners: Tensor, boxes: Tensor) -> Look:
        by_scene = list(boxes.split(torch.bincount(owners).tolist()))
        pooled = self.pool(encoded, by_scene, [(SIDE, SIDE)] * len(by_scene))
        with self.autocast():
            hidden = self.hidden(pooled)
        offsets = self.offsets(hidden.float())
        distances = (GRID.to(self.device) - offsets[..., None]).abs()
        return Look(offsets, -distances / TYPICAL_ERROR)  # a Laplace distribution about its guess
