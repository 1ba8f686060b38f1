"""The IoU of every object with every anchor."""

from typing import Any

import torch
from mmdet.models.task_modules import BboxOverlaps2D, MaxIoUAssigner
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

CPU_BLOCK = 2**18  # pairs at once, which stay in the cache


class Overlaps(BboxOverlaps2D):
    """The stock values, one axis at a time. The stock code strides through pairs of coordinates, which is slow."""

    def __call__(self, bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", is_aligned: bool = False) -> Tensor:
        first, second = get_box_tensor(bboxes1), get_box_tensor(bboxes2)
        if mode != "iou" or is_aligned or self.dtype or first.ndim != 2 or not (len(first) and len(second)):
            return super().__call__(bboxes1, bboxes2, mode, is_aligned)
        left, top, right, bottom = second[:, :4].T.contiguous()
        areas, ious = (right - left) * (bottom - top), first.new_empty(len(first), len(second))
        rows = max(1, CPU_BLOCK // len(second)) if first.is_cpu else len(first)
        for block, out in zip(first.split(rows), ious.split(rows), strict=True):
            x0, y0, x1, y1 = block[:, :4, None].unbind(1)
            shared = torch.minimum(x1, right).sub_(torch.maximum(x0, left)).clamp_(min=0)
            shared *= torch.minimum(y1, bottom).sub_(torch.maximum(y0, top)).clamp_(min=0)
            out.copy_(shared / ((x1 - x0) * (y1 - y0) + areas).sub_(shared).clamp_(min=1e-6))
        return ious


class Assigner(MaxIoUAssigner):
    def __init__(self, **options: Any) -> None:
        stock = options.get("iou_calculator", {"type": "BboxOverlaps2D"}) == {"type": "BboxOverlaps2D"}
        super().__init__(**options | ({"iou_calculator": {"type": Overlaps}} if stock else {}))
