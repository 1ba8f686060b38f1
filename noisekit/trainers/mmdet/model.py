"""From a recipe to a model on its device."""

import copy
from typing import Any

import safetensors.torch
import torch
from mmdet.registry import MODELS
from mmdet.utils import register_all_modules
from mmengine import ConfigDict, MMLogger

from noisekit.trainers import Precision, convnext
from noisekit.trainers.mmdet.configs import Config, from_json, nodes
from noisekit.trainers.mmdet.fast.conv import CpuConv
from noisekit.trainers.mmdet.fast.group_norm import GroupNorm
from noisekit.trainers.mmdet.fast.mask_head import MaskHead
from noisekit.trainers.mmdet.fast.rcnn.coverage import covers
from noisekit.trainers.mmdet.fast.rcnn.rpn_head import BatchedRPNHead
from noisekit.trainers.mmdet.fast.resnet import FoldedResNet
from noisekit.trainers.mmdet.fast.roi_align import RoIAlign, RowFPN
from noisekit.trainers.mmdet.precision import with_bf16

SUBCLASSES: dict[str, type] = {
    "ResNet": FoldedResNet,
    "FPN": RowFPN,
    "RoIAlign": RoIAlign,
    "FCNMaskHead": MaskHead,
    "GN": GroupNorm,
}
TAKE_CONV_CFG = {"ResNet", "FPN", "FCNMaskHead", "Shared4Conv1FCBBoxHead"}

MODELS.register_module(module=convnext.ConvNeXt)


def with_subclasses(config: Config) -> Config:
    """A config in which noisekit's subclasses stand in for the stock modules."""
    config = copy.deepcopy(config)
    if covers(config):
        config["rpn_head"]["type"] = BatchedRPNHead
        config["data_preprocessor"]["non_blocking"] = True
    for node in nodes(config):
        if node.get("type") in TAKE_CONV_CFG and not (node.get("conv_cfg") or node.get("dcn")):
            node["conv_cfg"] = {"type": CpuConv}
        if node.get("type") in SUBCLASSES:
            node["type"] = SUBCLASSES[node["type"]]
    return config


def build_stock(config: Config) -> Any:
    """The model that a config describes, freshly initialised from torch's generator."""
    register_all_modules()
    MMLogger.get_current_instance().setLevel("ERROR")
    model = MODELS.build(ConfigDict(config))
    model.init_weights()
    return model


def build_model(config: Config, precision: Precision, device: torch.device) -> Any:
    config = from_json(config)
    if config.get("roi_head"):  # the subclasses are tuned for, and tested on, the R-CNNs
        config = with_subclasses(config)
    if precision == "fp32":
        return build_stock(config).to(device)
    model = build_stock(with_bf16(config)).to(device)
    if device.type == "cuda" and any(isinstance(module, torch.nn.GroupNorm) for module in model.modules()):
        return model  # CUDA's GroupNorm takes only channels-first, so each would copy its map twice
    # Only with bf16: in fp32 on AVX2, channels-last makes a full-size step a third slower.
    return torch.nn.Module.to(model, memory_format=torch.channels_last)


def load_backbone(model: Any, weights: bytes) -> None:
    """A classifier's weights go into the backbone. Of a detector's, those that fit go in: its classes may differ."""
    tensors = safetensors.torch.load(weights)
    if "fc.weight" in tensors:  # a ResNet classifier
        tensors = _in_backbone(tensors)
    elif "head.fc.weight" in tensors:  # a ConvNeXt classifier
        tensors = _in_backbone(convnext.from_timm(tensors))
    state = model.state_dict()
    fitting = {name: value for name, value in tensors.items() if name in state and state[name].shape == value.shape}
    model.load_state_dict(state | fitting)


def _in_backbone(tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {f"backbone.{name}": value for name, value in tensors.items()}
