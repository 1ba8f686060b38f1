"""A region proposal head that back-propagates only through the anchors that its loss samples."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmdet.models import RPNHead
from mmdet.models.utils import unpack_gt_instances
from torch import Tensor

from noisekit.trainers.mmdet.fast.conv import CpuConv
from noisekit.trainers.mmdet.fast.rows import patches


class _Sampled(NamedTuple):
    """K anchors that the loss reads."""

    patches: Tensor  # (K, C·3·3) the features around each
    shapes: Tensor  # (K,) which of its position's anchors each is
    labels: Tensor
    label_weights: Tensor
    offsets: Tensor
    offset_weights: Tensor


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
        *targets_by_level, count = self.get_targets(anchors, valid, truth, metas, ignored)
        with torch.no_grad():
            proposals = self.predict_by_feat(*self(x), batch_img_metas=metas, cfg=proposal_cfg)

        levels = [self._sampled(*level) for level in zip(x, *targets_by_level, strict=True)]
        sampled = _Sampled(*(torch.cat(field) for field in zip(*levels, strict=True)))
        hidden = F.linear(sampled.patches, self.rpn_conv.weight.flatten(1), self.rpn_conv.bias).relu()
        logits = self._output(self.rpn_cls, hidden, sampled.shapes)
        class_loss = self.loss_cls(logits, sampled.labels, sampled.label_weights, avg_factor=count)
        offsets = self._output(self.rpn_reg, hidden, sampled.shapes)
        box_loss = self.loss_bbox(offsets, sampled.offsets, sampled.offset_weights, avg_factor=count)
        return {"loss_rpn_cls": class_loss, "loss_rpn_bbox": box_loss}, proposals

    def _sampled(
        self, features: Tensor, labels: Tensor, label_weights: Tensor, offsets: Tensor, offset_weights: Tensor
    ) -> _Sampled:
        """The anchors of one level whose label has any weight. Targets are (image, anchor, ...)."""
        image, anchor = label_weights.nonzero(as_tuple=True)
        position = anchor // self.num_base_priors
        width = features.shape[3]
        return _Sampled(
            patches=patches(features, image, position // width, position % width),
            shapes=anchor % self.num_base_priors,
            labels=labels[image, anchor],
            label_weights=label_weights[image, anchor],
            offsets=offsets[image, anchor],
            offset_weights=offset_weights[image, anchor],
        )

    def _output(self, layer: torch.nn.Conv2d, hidden: Tensor, shapes: Tensor) -> Tensor:
        """What a 1×1 layer says of each sampled anchor."""
        every_shape = F.linear(hidden, layer.weight.flatten(1), layer.bias).unflatten(1, (self.num_base_priors, -1))
        return every_shape[torch.arange(len(shapes), device=shapes.device), shapes]
