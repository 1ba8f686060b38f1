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

VIEW = 96  # a view's side in pixels
SPAN = 2.0  # and in sides of its box
STRIDE = 4  # of the decoder's output
WIDTH = 64  # the decoder's channels
REACH = 1.7  # a scene's extent about its box's centre, in sides: room for the view of any noisy box
TRAINING_NOISE = weighing.EdgeNoise(-0.275, 0.275)
PRIOR_FLOOR = 1e-4  # so that no offset is impossible
BACKBONE_RATE = 0.3  # of the learning rate
BOX_LOSS_WEIGHT = 2
# The spreads of the random recolouring.
CONTRAST_STD = 0.25
CHANNEL_MIX_STD = 0.12
BRIGHTNESS_STD = 0.3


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
        chances[2:] = chances[2:, ::-1]  # right and bottom mirror left and top
        self.log_prior: Tensor
        self.register_buffer("log_prior", torch.from_numpy(np.log(chances + PRIOR_FLOOR)), persistent=False)

    def load_backbone(self, tensors: dict[str, Tensor]) -> None:
        self.backbone.load_state_dict({name: value for name, value in tensors.items() if not name.startswith("fc.")})

    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        pretrained = []
        fresh = []
        for name, parameter in self.named_parameters():
            if not parameter.requires_grad:
                continue
            if name.startswith("backbone"):
                pretrained.append(parameter)
            else:
                fresh.append(parameter)
        return [{"params": pretrained, "lr": BACKBONE_RATE * learning_rate}, {"params": fresh, "lr": learning_rate}]

    def scene(self, image: PIL.Image.Image, boxes: Floats) -> Scene:
        """The box's surroundings, at no more detail than its views need."""
        (box,) = boxes
        centre = (box[:2] + box[2:]) / 2
        side = box[2:] - box[:2]
        low = np.maximum(np.floor(centre - REACH * side), 0).astype(int)
        high = np.minimum(np.ceil(centre + REACH * side), image.size).astype(int)
        size = np.ceil((high - low) * np.minimum(1, VIEW / side)).astype(int)
        patch = image.crop((*low.tolist(), *high.tolist())).resize(size.tolist(), PIL.Image.Resampling.BILINEAR)
        scale = size / (high - low)
        return Scene(patch, (boxes - np.tile(low, 2)) * np.tile(scale, 2))

    def encode(self, images: Sequence[PIL.Image.Image]) -> Sequence[PIL.Image.Image]:
        return images

    def look(self, encoded: Sequence[PIL.Image.Image], owners: Tensor, boxes: Tensor) -> Look:
        views = self.as_input(list(map(_view, encoded, boxes.tolist(), strict=True)))
        if self.training:
            views = _recoloured(views)
        with self.autocast():
            features = self._features(views)
        marks = self.marks(features.float()).unflatten(1, (2, 2, STRIDE))  # (N, low or high, x or y, phase, H, W)
        along_x = marks[:, :, 0].logsumexp(-2)
        along_y = marks[:, :, 1].logsumexp(-1)
        by_pixel = torch.stack([along_x, along_y], dim=2).transpose(-1, -2).reshape(-1, 4, VIEW)

        # (4, G) where each offset puts each edge: in sides from the box's centre, and then in the view's pixels
        grid = GRID.to(self.device)
        from_centre = views.new_tensor([-0.5, -0.5, 0.5, 0.5])[:, None] + grid
        in_view = (from_centre / SPAN + 0.5) * VIEW - 0.5
        logits = resample(by_pixel, in_view.expand(len(views), -1, -1))
        posterior = (logits + self.log_prior).softmax(-1)
        return Look(posterior @ grid, logits)

    def _features(self, views: Tensor) -> Tensor:
        """(N, WIDTH / 2, VIEW / STRIDE, VIEW / STRIDE). Each map is named by its stride."""
        resnet = self.backbone
        resnet.bn1.eval()
        resnet.layer1.eval()
        stem = resnet.maxpool(resnet.bn1(resnet.conv1(views))).relu_()
        map4 = resnet.layer1(stem)
        map8 = resnet.layer2(map4)
        map16 = resnet.layer3(map8)
        map32 = resnet.layer4(map16)

        lateral4, lateral8, lateral16, lateral32 = self.laterals
        merge4, merge8, merge16 = self.merges
        deepest = F.interpolate(lateral32(map32), map16.shape[2:])
        features = merge16(lateral16(map16) + self.place + deepest)
        features = merge8(lateral8(map8) + F.interpolate(features, scale_factor=2))
        return merge4(lateral4(map4) + F.interpolate(features, scale_factor=2))

    def loss(self, look: Look, targets: Tensor) -> Tensor:
        true_cells = (targets[..., None] - GRID[0].item()) / weighing.STEP
        log_posterior = (look.logits + self.log_prior).log_softmax(-1)
        cross_entropy = -resample(log_posterior, true_cells).mean()
        return cross_entropy + BOX_LOSS_WEIGHT * box_loss(look.offsets, targets)


def _view(image: PIL.Image.Image, box: list[float]) -> PIL.Image.Image:
    """Whatever lies outside the image is black."""
    left, top, right, bottom = box
    margin_x = (SPAN - 1) / 2 * (right - left)
    margin_y = (SPAN - 1) / 2 * (bottom - top)
    left -= margin_x
    top -= margin_y
    right += margin_x
    bottom += margin_y
    # A crop pads, but only by whole pixels. The resize then takes the exact part of it.
    x0 = math.floor(left)
    y0 = math.floor(top)
    around = image.crop((x0, y0, math.ceil(right) + 1, math.ceil(bottom) + 1))
    exact = (left - x0, top - y0, right - x0, bottom - y0)
    return around.resize((VIEW, VIEW), PIL.Image.Resampling.BILINEAR, exact)


def _recoloured(views: Tensor) -> Tensor:
    """A random mix of each view's channels, and a random brightness."""
    count = len(views)
    contrast = 1 + CONTRAST_STD * torch.randn(count, 1, 1)
    mix = torch.eye(3) * contrast + CHANNEL_MIX_STD * torch.randn(count, 3, 3)
    brightness = BRIGHTNESS_STD * torch.randn(count, 1, 1).to(views)
    pixels = views.permute(0, 2, 3, 1).reshape(count, -1, 3)
    changed = torch.baddbmm(brightness, pixels, mix.to(views))
    return changed.view(count, VIEW, VIEW, 3).permute(0, 3, 1, 2)
