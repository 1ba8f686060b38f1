"""The IoU of every object with every anchor."""

from typing import Any

import torch
from mmdet.models.task_modules import BboxOverlaps2D, MaxIoUAssigner
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

CPU_BLOCK = 2**18  # pairs at once, which stay in the cache
MIN_UNION = 1e-6  # as in the stock code
STOCK_CALCULATOR = {"type": "BboxOverlaps2D"}


class Overlaps(BboxOverlaps2D):
    """The stock values, one axis at a time. The stock code strides through pairs of coordinates, which is slow."""

    def __call__(self, bboxes1: Tensor, bboxes2: Tensor, mode: str = "iou", is_aligned: bool = False) -> Tensor:
        objects = get_box_tensor(bboxes1)
        anchors = get_box_tensor(bboxes2)
        if mode != "iou" or is_aligned or self.dtype or objects.ndim != 2 or not (len(objects) and len(anchors)):
            return super().__call__(bboxes1, bboxes2, mode, is_aligned)
        left, top, right, bottom = anchors[:, :4].T.contiguous()
        anchor_areas = (right - left) * (bottom - top)
        ious = objects.new_empty(len(objects), len(anchors))
        block_size = max(1, CPU_BLOCK // len(anchors)) if objects.is_cpu else len(objects)
        for block, block_ious in zip(objects.split(block_size), ious.split(block_size), strict=True):
            x0, y0, x1, y1 = block[:, :4, None].unbind(1)
            intersection = torch.minimum(x1, right).sub_(torch.maximum(x0, left)).clamp_(min=0)
            intersection *= torch.minimum(y1, bottom).sub_(torch.maximum(y0, top)).clamp_(min=0)
            object_areas = (x1 - x0) * (y1 - y0)
            union = (object_areas + anchor_areas).sub_(intersection).clamp_(min=MIN_UNION)
            block_ious.copy_(intersection / union)
        return ious


class Assigner(MaxIoUAssigner):
    def __init__(self, **options: Any) -> None:
        if options.get("iou_calculator", STOCK_CALCULATOR) == STOCK_CALCULATOR:
            options["iou_calculator"] = {"type": Overlaps}
        super().__init__(**options)
