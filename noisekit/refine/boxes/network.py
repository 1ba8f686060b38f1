"""What the refiner's networks have in common. Boxes are (N, 4) left, top, right, bottom, in a scene's pixels."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import PIL.Image
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import generalized_box_iou_loss

from noisekit.data.polygons import Floats
from noisekit.refine.boxes import weighing
from noisekit.trainers import Precision

GRID = torch.from_numpy(weighing.GRID).float()
IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)
MAX_OFFSET = 0.45  # so that, however wild the offsets, a box keeps a tenth of its sides
MIRRORED_EDGES = [2, 1, 0, 3]  # left and right change places


class Scene(NamedTuple):
    """Pixels that are ready for a network, and some boxes in them."""

    image: PIL.Image.Image
    boxes: Floats

    def mirrored(self) -> Scene:
        width = self.image.width
        boxes = self.boxes[:, MIRRORED_EDGES] * [-1, 1, -1, 1] + [width, 0, width, 0]
        return Scene(self.image.transpose(PIL.Image.Transpose.FLIP_LEFT_RIGHT), boxes)


class Look(NamedTuple):
    """What a network makes of N boxes. Offsets are as in `weighing`."""

    offsets: Tensor  # (N, 4) its own best guess
    logits: Tensor  # (N, 4, len(GRID)) the logarithm of its evidence


def sides(boxes: Tensor) -> Tensor:
    """(N, 4) width, height, width, height: the unit of each edge's offset."""
    return (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def moved(boxes: Tensor, offsets: Tensor) -> Tensor:
    return boxes + offsets.clamp(-MAX_OFFSET, MAX_OFFSET) * sides(boxes)


def box_loss(offsets: Tensor, targets: Tensor) -> Tensor:
    """Smooth L1 (θ = 1) plus 1 - gIoU, for boxes that are the unit square before their offsets."""
    unit = offsets.new_tensor([0, 0, 1, 1])
    return F.smooth_l1_loss(offsets, targets) + generalized_box_iou_loss(unit + offsets, unit + targets, "mean")


def resample(values: Tensor, at: Tensor) -> Tensor:
    """Values on evenly spaced points, (..., K), read at the fractional indices `at`, (..., M)."""
    at = at.clamp(0, values.shape[-1] - 1)
    below = at.long().clamp(max=values.shape[-1] - 2)
    return torch.lerp(values.gather(-1, below), values.gather(-1, below + 1), at - below)


class Network(nn.Module, ABC):
    one_box_a_scene: ClassVar[bool]
    learns_passes: ClassVar[bool]  # whether it is trained on every pass, and only its last one counts

    def __init__(self, precision: Precision) -> None:
        super().__init__()
        self.precision = precision

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def as_input(self, images: Sequence[PIL.Image.Image]) -> Tensor:
        """(B, 3, H, W), channels last."""
        pixels = torch.from_numpy(np.array(images)).to(self.device).float()
        normalised = (pixels - pixels.new_tensor(IMAGENET_MEAN)) / pixels.new_tensor(IMAGENET_STD)
        return normalised.permute(0, 3, 1, 2)

    @abstractmethod
    def load_backbone(self, tensors: dict[str, Tensor]) -> None: ...

    @abstractmethod
    def parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]: ...

    @abstractmethod
    def scene(self, image: PIL.Image.Image, boxes: Floats) -> Scene: ...

    @abstractmethod
    def encode(self, images: Sequence[PIL.Image.Image]) -> Any:
        """Whatever all passes over some scenes share."""

    @abstractmethod
    def look(self, encoded: Any, owners: Tensor, boxes: Tensor) -> Look:
        """`owners` is the scene of each box."""

    def loss(self, look: Look, targets: Tensor) -> Tensor:
        return box_loss(look.offsets, targets)
