"""The `tiny` refiner, which looks at each box on its own and scores every position of every edge."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import PIL.Image
import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from noisekit.data.polygons import Floats
from noisekit.refine.boxes import weighing
from noisekit.refine.boxes.network import GRID, Look, Network, Scene, box_loss, resample
from noisekit.trainers import Precision

VIEW, SPAN = 96, 2.0  # a view's side in pixels, and in sides of its box
STRIDE, WIDTH = 4, 64
REACH = 1.7  # a scene's extent about its box's centre, in sides: room for the view of any noisy box
TRAINING_NOISE = weighing.Kind(-0.275, 0.275)


def _layer(inputs: int, outputs: int, size: int = 3) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)
    )


class EdgeNet(Network):
    """A ResNet-18 and a small decoder mark where the object reaches furthest in each direction.

    Summed along an edge, those marks are the evidence for that edge. The training noise's own prior is added only
    in the loss, so that the evidence holds for labels of any quality.
    """

    one_box_a_scene = True
    learns_passes = False

    def __init__(self, precision: Precision) -> None:
        super().__init__(precision)
        self.backbone = torchvision.models.resnet18()
        del self.backbone.fc
        for frozen in (self.backbone.conv1, self.backbone.bn1, self.backbone.layer1):
            frozen.requires_grad_(False)
        self.laterals = nn.ModuleList(_layer(width, WIDTH, 1) for width in (64, 128, 256, 512))
        self.place = nn.Parameter(torch.zeros(1, WIDTH, VIEW // 16, VIEW // 16))
        self.merges = nn.ModuleList(
            [_layer(WIDTH, WIDTH // 2), _layer(WIDTH, WIDTH), nn.Sequential(_layer(WIDTH, WIDTH), _layer(WIDTH, WIDTH))]
        )
        self.marks = nn.Conv2d(WIDTH // 2, 4 * STRIDE, 1)
        chances = np.tile(weighing.prior(TRAINING_NOISE).sum(axis=1), (4, 1))
        chances[2:] = chances[2:, ::-1]
        self.log_prior: Tensor
        self.register_buffer("log_prior", torch.from_numpy(np.log(chances + 1e-4)), persistent=False)

    def load_backbone(self, tensors: dict[str, Tensor]) -> None:
        self.backbone.load_state_dict({name: value for name, value in tensors.items() if not name.startswith("fc.")})

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        learnt = {name: each for name, each in self.named_parameters() if each.requires_grad}
        return [
            {"params": [each for name, each in learnt.items() if name.startswith("backbone") == old], "lr": rate}
            for old, rate in ((True, 0.3 * learning_rate), (False, learning_rate))
        ]

    def scene(self, image: PIL.Image.Image, boxes: Floats) -> Scene:
        """The box's surroundings, at no more detail than its views need."""
        centre, side = (boxes[0, :2] + boxes[0, 2:]) / 2, boxes[0, 2:] - boxes[0, :2]
        low = np.maximum(np.floor(centre - REACH * side), 0).astype(int)
        high = np.minimum(np.ceil(centre + REACH * side), image.size).astype(int)
        size = np.ceil((high - low) * np.minimum(1, VIEW / side)).astype(int)
        patch = image.crop((*low.tolist(), *high.tolist())).resize(size.tolist(), PIL.Image.Resampling.BILINEAR)
        return Scene(patch, (boxes - np.tile(low, 2)) * np.tile(size / (high - low), 2))

    def encode(self, images: Sequence[PIL.Image.Image]) -> Sequence[PIL.Image.Image]:
        return images

    def look(self, encoded: Sequence[PIL.Image.Image], owners: Tensor, boxes: Tensor) -> Look:
        views = self.as_input(list(map(_view, encoded, boxes.tolist())))
        if self.training:
            views = _recoloured(views)
        with self.autocast():
            features = self._features(views)
        marks = self.marks(features.float()).unflatten(1, (2, 2, STRIDE))  # (N, low or high, x or y, phase, H, W)
        along = torch.stack([marks[:, :, 0].logsumexp(-2), marks[:, :, 1].logsumexp(-1)], dim=2)
        by_pixel = along.transpose(-1, -2).reshape(-1, 4, VIEW)
        edges = views.new_tensor([-0.5, -0.5, 0.5, 0.5])[:, None] + GRID.to(self.device)
        logits = resample(by_pixel, ((edges / SPAN + 0.5) * VIEW - 0.5).expand(len(views), -1, -1))
        return Look((logits + self.log_prior).softmax(-1) @ GRID.to(self.device), logits)

    def _features(self, views: Tensor) -> Tensor:
        net = self.backbone
        net.bn1.eval()
        net.layer1.eval()
        maps = [net.layer1(net.maxpool(net.bn1(net.conv1(views))).relu_())]
        for stage in (net.layer2, net.layer3, net.layer4):
            maps.append(stage(maps[-1]))
        deepest = F.interpolate(self.laterals[3](maps[3]), maps[2].shape[2:])
        features = self.merges[2](self.laterals[2](maps[2]) + self.place + deepest)
        for level in (1, 0):
            features = self.merges[level](self.laterals[level](maps[level]) + F.interpolate(features, scale_factor=2))
        return features

    def loss(self, look: Look, targets: Tensor) -> Tensor:
        cells = (targets[..., None] - GRID[0].item()) / weighing.STEP
        surprise = -resample((look.logits + self.log_prior).log_softmax(-1), cells).mean()
        return surprise + 2 * box_loss(look.offsets, targets)


def _view(image: PIL.Image.Image, box: list[float]) -> PIL.Image.Image:
    """Whatever lies outside the image is black."""
    left, top, right, bottom = box
    x, y = (SPAN - 1) / 2 * (right - left), (SPAN - 1) / 2 * (bottom - top)
    x0, y0 = math.floor(left - x), math.floor(top - y)
    around = image.crop((x0, y0, math.ceil(right + x) + 1, math.ceil(bottom + y) + 1))
    exact = (left - x - x0, top - y - y0, right + x - x0, bottom + y - y0)
    return around.resize((VIEW, VIEW), PIL.Image.Resampling.BILINEAR, exact)


def _recoloured(views: Tensor) -> Tensor:
    """A random mix of each view's channels, and a random brightness."""
    count = len(views)
    mix = torch.eye(3) * (1 + 0.25 * torch.randn(count, 1, 1)) + 0.12 * torch.randn(count, 3, 3)
    pixels = views.permute(0, 2, 3, 1).reshape(count, -1, 3)
    changed = torch.baddbmm(0.3 * torch.randn(count, 1, 1).to(views), pixels, mix.to(views))
    return changed.view(count, VIEW, VIEW, 3).permute(0, 3, 1, 2)
