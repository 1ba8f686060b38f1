"""Offers torchvision's NMS and RoIAlign to mmcv-lite as its missing compiled module.

Import this before `mmdet.models`. Where a compiled mmcv is installed, it does nothing.
"""

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

from noisekit.errors import InputError

NAME = "mmcv._ext"


class _Ops(ModuleType):
    def nms(self, boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        return torchvision.ops.nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores, iou_threshold)

    def roi_align_forward(self, features: Tensor, rois: Tensor, output: Tensor, *_: Tensor, **how: Any) -> None:
        if how["pool_mode"] != 1:
            self.roi_align_with_max_pooling()
        scale, ratio, aligned = how["spatial_scale"], how["sampling_ratio"], how["aligned"]
        output.copy_(torch.ops.torchvision.roi_align(features, rois, scale, *output.shape[2:], ratio, aligned))

    def roi_align_backward(self, grad: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, into: Tensor, **how: Any) -> None:
        scale, ratio, aligned = how["spatial_scale"], how["sampling_ratio"], how["aligned"]
        shapes = *grad.shape[2:], *into.shape
        into.copy_(torch.ops.torchvision._roi_align_backward(grad, rois, scale, *shapes, ratio, aligned))

    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        """mmcv checks on import that every operator exists, so the others fail only when called."""
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: object, **kwargs: object) -> NoReturn:
            raise InputError(f"This model needs mmcv's compiled `{name}`. Install mmcv in place of mmcv-lite.")

        return missing


if importlib.util.find_spec(NAME) is None:
    sys.modules[NAME] = _Ops(NAME)
    sys.modules[NAME].__spec__ = importlib.machinery.ModuleSpec(NAME, None)
