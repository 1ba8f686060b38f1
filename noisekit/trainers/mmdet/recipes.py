"""The built-in recipes."""

from typing import Any

from noisekit.trainers.mmdet import architectures
from noisekit.trainers.mmdet.blueprint import Blueprint, MaskForm
from noisekit.trainers.mmdet.configs import Config, to_json


def _blueprint(model: Config, size: tuple[int, int], **others: Any) -> Blueprint:
    resize = {"type": "Resize", "scale": size, "keep_ratio": True}
    flip = {"type": "RandomFlip", "prob": 0.5}
    pack = {"type": "PackDetInputs"}
    pipelines = {"train_pipeline": [resize, flip, pack], "test_pipeline": [resize, pack]}
    masks: MaskForm | None = "polygons" if "mask_head" in model["roi_head"] else None
    return Blueprint(model=model, masks=masks, param_scheduler=[], **to_json(pipelines), **others)


_SGD = {"type": "SGD", "lr": 0.02, "momentum": 0.9, "weight_decay": 1e-4}

_TINY: dict[str, Any] = {
    "size": (160, 160),
    "backbone": "timm/resnet18.a1_in1k",
    "batch_size": 4,
    "optim_wrapper": {
        "optimizer": {"type": "AdamW", "lr": 2e-3, "weight_decay": 0.05, "fused": True},
        "paramwise_cfg": {"custom_keys": {"backbone": {"lr_mult": 0.3}}},
    },
    "iterations": 300,
    "drops": (),
    "curve_points": 4,
}

RECIPES = {
    "tiny": _blueprint(architectures.mask_rcnn_r18(), detector="narrow Mask R-CNN, ResNet-18 from ImageNet", **_TINY),
    "standard": _blueprint(
        architectures.mask_rcnn_r50(),
        (1333, 800),
        detector="Mask R-CNN R50-FPN from ImageNet",
        backbone="timm/resnet50.a1_in1k",
        batch_size=2,
        base_batch_size=16,
        optim_wrapper={"optimizer": _SGD},
        epochs=12,
        drops=(8, 11),
    ),
    "paper": _blueprint(
        architectures.mask_rcnn_r50_scratch(),
        (1333, 800),
        detector="Mask R-CNN R50-FPN with GroupNorm, from random weights",
        backbone=None,
        batch_size=2,
        optim_wrapper={"optimizer": _SGD, "paramwise_cfg": {"norm_decay_mult": 0.0}},
        epochs=73,
        drops=(65, 71),
        score_epoch=66,
        curve_points=25,
    ),
    "tiny-cascade": _blueprint(
        architectures.cascade(architectures.mask_rcnn_r18()),
        detector="narrow Cascade R-CNN, ResNet-18 from ImageNet",
        **_TINY,
    ),
    "cascade": _blueprint(
        architectures.cascade_rcnn_convnext_b(),
        (1000, 600),
        detector="Cascade R-CNN, ConvNeXt-B from ImageNet-21k",
        backbone="timm/convnext_base.fb_in22k_ft_in1k",
        batch_size=4,
        optim_wrapper={"optimizer": {"type": "AdamW", "lr": 1e-4, "weight_decay": 0.05}},
        epochs=36,
        drops=(27, 33),
    ),
}
