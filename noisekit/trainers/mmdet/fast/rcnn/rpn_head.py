"""The region proposal head."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import RPNHead
from mmengine.structures import InstanceData
from torch import Tensor

from noisekit.trainers.mmdet.fast.conv import CpuConv
from noisekit.trainers.mmdet.fast.rcnn import targets
from noisekit.trainers.mmdet.fast.rcnn.anchors import OUTSIDE, Grid, grid_for, usable
from noisekit.trainers.mmdet.fast.rcnn.batch import Truth
from noisekit.trainers.mmdet.fast.rcnn.coding import encode, gather_boxes
from noisekit.trainers.mmdet.fast.rcnn.proposals import Proposals, propose
from noisekit.trainers.mmdet.fast.rcnn.targets import IGNORED, NEGATIVE
from noisekit.trainers.transfer import upload

Pyramid = tuple[Tensor, ...]


class BatchedRPNHead(RPNHead):
    """The loss reads a few hundred of up to 270,000 anchors, so the others' gradient is zero.

    The dense pass runs without gradients, for proposals. The sampled anchors are computed again, in fp32.
    """

    def _init_layers(self) -> None:
        # The stock layers in the stock order, so that a seed gives the same weights.
        self.rpn_conv = CpuConv(self.in_channels, self.feat_channels, 3, padding=1)
        self.rpn_cls = torch.nn.Conv2d(self.feat_channels, self.num_base_priors, 1)
        self.rpn_reg = torch.nn.Conv2d(self.feat_channels, self.num_base_priors * 4, 1)

    def grid(self, pyramid: Pyramid) -> Grid:
        return grid_for(self.prior_generator, tuple(tuple(level.shape[2:]) for level in pyramid), pyramid[0].device)

    def assigned(self, grid: Grid, truth: Truth) -> Tensor:
        """(B, A)"""
        is_usable = usable(grid, truth.sizes, truth.padded_sizes, self.train_cfg["allowed_border"])
        return targets.assign(self.assigner, grid.anchors[None], is_usable, truth)

    def losses(self, pyramid: Pyramid, truth: Truth) -> dict[str, Tensor]:
        grid = self.grid(pyramid)
        index, assigned = targets.sample(self.sampler, self.assigned(grid, truth))
        is_positive = assigned > NEGATIVE
        # The stock count: an image has at least one positive and one negative.
        count = torch.stack([is_positive, assigned == NEGATIVE]).sum(dim=2).clamp_(min=1).sum()
        objects = gather_boxes(truth.boxes, (assigned - 1).clamp_(min=0).long())
        no_offsets = ~is_positive[..., None]
        wanted_offsets = encode(self.bbox_coder, grid.anchors.T[index], objects).masked_fill_(no_offsets, 0)

        hidden = self._hidden(pyramid, grid.neighbours[index // self.num_base_priors])
        shapes = index % self.num_base_priors
        logits = self._output(self.rpn_cls, hidden, shapes).squeeze(2)
        offsets = self._output(self.rpn_reg, hidden, shapes).masked_fill(no_offsets, 0)
        return {
            "loss_rpn_cls": self.loss_cls(logits, is_positive.float(), assigned != IGNORED, avg_factor=count),
            "loss_rpn_bbox": self.loss_bbox(offsets, wanted_offsets, avg_factor=count),
        }

    def _hidden(self, pyramid: Pyramid, neighbours: Tensor) -> Tensor:
        """(B, K, C) the 3×3 layer, at the positions that have these (B, K, 9) neighbours."""
        rows = torch.cat([level.flatten(2).mT for level in pyramid], dim=1)  # (B, P, C)
        images, positions, channels = rows.shape
        first_rows = torch.arange(0, images * positions, positions, device=rows.device)
        read = neighbours.clamp(min=0) + first_rows[:, None, None]
        patches = rows.view(-1, channels).index_select(0, read.flatten()) * (neighbours != OUTSIDE).view(-1, 1)
        weight = self.rpn_conv.weight.permute(0, 2, 3, 1).flatten(1)
        return F.linear(patches.view(images, -1, 9 * channels), weight, self.rpn_conv.bias).relu()

    def _output(self, layer: torch.nn.Conv2d, hidden: Tensor, shapes: Tensor) -> Tensor:
        """(B, K, values) what a 1×1 layer says of one of the anchors at each position."""
        every_shape = F.linear(hidden, layer.weight.flatten(1), layer.bias).unflatten(2, (self.num_base_priors, -1))
        return every_shape.gather(2, shapes[..., None, None].expand(-1, -1, 1, every_shape.shape[3])).squeeze(2)

    @torch.no_grad()
    def proposals(self, pyramid: Pyramid, sizes: Tensor, settings: Any) -> Proposals:
        logits, offsets = self(pyramid)
        return propose(self.bbox_coder, self.grid(pyramid).anchors.T, logits, offsets, sizes, settings)

    def predict(self, x: Pyramid, batch_data_samples: list[Any], rescale: bool = False) -> list[InstanceData]:
        if rescale:
            return super().predict(x, batch_data_samples, rescale)
        sizes = np.array([sample.img_shape[::-1] for sample in batch_data_samples], np.float32)
        boxes, is_valid = self.proposals(x, upload(sizes[:, None], x[0].device), self.test_cfg)
        counts = is_valid.sum(dim=1).tolist()
        return [InstanceData(bboxes=of_image[:count]) for of_image, count in zip(boxes, counts, strict=True)]
