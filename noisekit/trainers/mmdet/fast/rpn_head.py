"""A region proposal head that back-propagates only through the anchors that its loss samples."""

from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models import RPNHead
from mmdet.models.utils import unpack_gt_instances
from torch import Tensor

from noisekit.trainers.mmdet.fast.conv import CpuConv
from noisekit.trainers.mmdet.fast.rows import patches


class SparseRPNHead(RPNHead):
    """The loss reads a few hundred of up to 270,000 anchors, so the others' gradient is zero.

    The dense pass runs without gradients, for proposals. The sampled anchors are computed again, in fp32.
    """

    def _init_layers(self) -> None:
        if self.num_convs > 1:
            super()._init_layers()
            return
        # The stock layers in the stock order, so that a seed gives the same weights.
        self.rpn_conv = CpuConv(self.in_channels, self.feat_channels, 3, padding=1)
        self.rpn_cls = torch.nn.Conv2d(self.feat_channels, self.num_base_priors * self.cls_out_channels, 1)
        self.rpn_reg = torch.nn.Conv2d(self.feat_channels, self.num_base_priors * self.bbox_coder.encode_size, 1)

    def loss_and_predict(self, x: tuple[Tensor, ...], batch_data_samples: list[Any], proposal_cfg: Any = None) -> Any:
        if self.num_convs > 1 or self.reg_decoded_bbox:
            return super().loss_and_predict(x, batch_data_samples, proposal_cfg)
        truth, ignored, metas = unpack_gt_instances(batch_data_samples)
        anchors, valid = self.get_anchors([level.shape[-2:] for level in x], metas, device=x[0].device)
        *by_level, count = self.get_targets(anchors, valid, truth, metas, ignored)
        with torch.no_grad():
            proposals = self.predict_by_feat(*self(x), batch_img_metas=metas, cfg=proposal_cfg)

        sampled = []
        for features, *targets in zip(x, *by_level, strict=True):
            image, anchor = targets[1].nonzero(as_tuple=True)
            cell, width = anchor // self.num_base_priors, features.shape[3]
            around = patches(features, image, cell // width, cell % width)
            sampled.append([around, anchor % self.num_base_priors, *(target[image, anchor] for target in targets)])
        around, shape, labels, label_weights, offsets, offset_weights = map(torch.cat, zip(*sampled, strict=True))
        hidden = F.linear(around, self.rpn_conv.weight.flatten(1), self.rpn_conv.bias).relu()

        def output(layer: torch.nn.Conv2d) -> Tensor:
            every_shape = F.linear(hidden, layer.weight.flatten(1), layer.bias).unflatten(1, (self.num_base_priors, -1))
            return every_shape[torch.arange(len(shape), device=shape.device), shape]

        losses = {
            "loss_rpn_cls": self.loss_cls(output(self.rpn_cls), labels, label_weights, avg_factor=count),
            "loss_rpn_bbox": self.loss_bbox(output(self.rpn_reg), offsets, offset_weights, avg_factor=count),
        }
        return losses, proposals
