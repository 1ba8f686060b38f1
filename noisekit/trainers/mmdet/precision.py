"""bf16 inside the stacks of convolutions and linear layers, and fp32 everywhere between them.

Plain autocast would not do: MMDetection casts RoIs and anchors to the features' type, which moves a box by
up to 4 px. In a study of box noise that is a confound. Here features leave each stack as fp32.
"""

from functools import cache
from typing import Any

import torch
from mmdet.models import ConvFCBBoxHead, FCNMaskHead, RPNHead
from mmdet.registry import MODELS
from torch import Tensor, nn

from noisekit.trainers.mmdet.configs import Config

# The heads of other detectors predict coordinates themselves, so they stay in fp32.
STACKS = {
    "backbone": nn.Module,
    "neck": nn.Module,
    "rpn_head": RPNHead,
    "bbox_head": ConvFCBBoxHead,
    "mask_head": FCNMaskHead,
}


def _as_fp32(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(map(_as_fp32, value))
    return value.float() if isinstance(value, Tensor) and value.is_floating_point() else value


@MODELS.register_module()
class Fp32Linear(nn.Linear):
    """For the last layer of a box head: bf16 would round its offsets and tie its scores."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


@cache
def _in_bf16(stock: Any, fp32_output: bool) -> type:
    class InBf16(stock):
        def forward(self, features: Any, *args: Any, **kwargs: Any) -> Any:
            first = features if isinstance(features, Tensor) else features[0]
            with torch.autocast(first.device.type, torch.bfloat16):
                output = super().forward(features, *args, **kwargs)
            return _as_fp32(output) if fp32_output else output

    return InBf16


def with_bf16(config: Config) -> Config:
    """A model's config, with each stack's class replaced by a subclass that runs in bf16."""
    changed = dict(config)
    has_neck = bool(config.get("neck"))
    for key in STACKS:
        part = config.get(key)
        if not part:
            continue
        if isinstance(part, list):
            changed[key] = [_stack_with_bf16(key, stage, has_neck) for stage in part]
        else:
            changed[key] = _stack_with_bf16(key, part, has_neck)
    if config.get("roi_head"):
        changed["roi_head"] = with_bf16(config["roi_head"])
    return changed


def _stack_with_bf16(key: str, stack: Config, has_neck: bool) -> Config:
    stock = MODELS.get(stack["type"]) if isinstance(stack["type"], str) else stack["type"]
    if not issubclass(stock, STACKS[key]):
        return stack
    feeds_neck = key == "backbone" and has_neck
    stack = stack | {"type": _in_bf16(stock, fp32_output=not feeds_neck)}
    if key == "bbox_head":
        last_layer = {"type": "Fp32Linear"}
        return {"cls_predictor_cfg": last_layer, "reg_predictor_cfg": last_layer} | stack
    return stack
