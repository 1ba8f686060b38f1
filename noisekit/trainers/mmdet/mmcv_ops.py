"""Stand-ins for NMS, RoIAlign, focal loss and deformable attention in mmcv's compiled module, `mmcv._ext`."""

from collections.abc import Callable
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

from noisekit.errors import InputError

AVERAGE = 1  # mmcv's `pool_mode`


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    return torchvision.ops.nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores, iou_threshold)


def roi_align_forward(features: Tensor, rois: Tensor, output: Tensor, _y: Tensor, _x: Tensor, **options: Any) -> None:
    if options["pool_mode"] != AVERAGE:
        _refuse("RoIAlign with max pooling")
    pooled = torch.ops.torchvision.roi_align(
        features.float(),
        rois.float(),
        options["spatial_scale"],
        *output.shape[2:],
        options["sampling_ratio"],
        options["aligned"],
    )
    output.copy_(pooled)


def roi_align_backward(grad: Tensor, rois: Tensor, _y: Tensor, _x: Tensor, output: Tensor, **options: Any) -> None:
    grad_features = torch.ops.torchvision._roi_align_backward(
        grad.float(),
        rois.float(),
        options["spatial_scale"],
        *grad.shape[2:],
        *output.shape,
        options["sampling_ratio"],
        options["aligned"],
    )
    output.copy_(grad_features)


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    targets = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits, targets.to(logits.dtype), alpha, gamma)
    return loss * weight[labels, None] if weight.numel() else loss


def sigmoid_focal_loss_forward(logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, **options: Any) -> None:
    output.copy_(_focal_loss(logits, labels, weight, **options))


def sigmoid_focal_loss_backward(logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, **options: Any) -> None:
    with torch.enable_grad():
        leaf = logits.detach().requires_grad_()
        loss = _focal_loss(leaf, labels, weight, **options).sum()
        (gradient,) = torch.autograd.grad(loss, leaf)
        output.copy_(gradient)


def ms_deform_attn_forward(
    value: Tensor, shapes: Tensor, _starts: Tensor, locations: Tensor, weights: Tensor, im2col_step: int
) -> Tensor:
    """mmcv has it in plain PyTorch too, and takes that only on a CPU."""
    from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch

    return multi_scale_deformable_attn_pytorch(value, shapes.tolist(), locations, weights)


def ms_deform_attn_backward(
    value: Tensor,
    shapes: Tensor,
    starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad: Tensor,
    *outputs: Tensor,
    im2col_step: int,
) -> None:
    with torch.enable_grad():
        value, locations, weights = (tensor.detach().requires_grad_() for tensor in (value, locations, weights))
        attended = ms_deform_attn_forward(value, shapes, starts, locations, weights, im2col_step)
        gradients = torch.autograd.grad(attended, [value, locations, weights], grad)
    for output, gradient in zip(outputs, gradients, strict=True):
        output.copy_(gradient)


def _refuse(operator: str) -> NoReturn:
    raise InputError(f"This model needs mmcv's compiled {operator}. Install mmcv in place of mmcv-lite.")


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """mmcv checks on import that each of its operators exists, so the others fail only when they are called."""
    if name.startswith("__"):
        raise AttributeError(name)

    def missing(*args: object, **kwargs: object) -> NoReturn:
        _refuse(name)

    return missing
