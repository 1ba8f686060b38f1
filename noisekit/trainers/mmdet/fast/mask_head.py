"""Mask R-CNN's mask head, for labels that may lack a mask and for results that are wanted as RLE."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models import FCNMaskHead
from torch import Tensor

from noisekit.trainers.mmdet.fast.pasting import pasted_singly, pasted_together
from noisekit.trainers.mmdet.fast.rows import as_rows
from noisekit.trainers.mmdet.samples import has_outline


class MaskHead(FCNMaskHead):
    def forward(self, x: Tensor) -> Tensor:
        if not (x.is_cpu and len(x) and self.upsample_method == "deconv"):
            return super().forward(x)
        for conv in self.convs:
            x = conv(x)
        # The deconvolution's patches do not overlap, so it and the last layer are plain products on rows.
        count, _, height, width = x.shape
        scale = self.scale_factor
        rows = as_rows(x)
        weight = self.upsample.weight.permute(2, 3, 1, 0).flatten(0, 2)  # (scale·scale·out channels, in channels)
        bias = self.upsample.bias.repeat(scale**2)
        hidden = F.linear(rows, weight, bias).relu_().view(-1, self.upsample.out_channels)
        logits = F.linear(hidden, self.conv_logits.weight.flatten(1), self.conv_logits.bias)
        patches = logits.view(count, height, width, scale, scale, -1).transpose(2, 3)
        return patches.reshape(count, height * scale, width * scale, -1).permute(0, 3, 1, 2)

    def loss_and_target(
        self, mask_preds: Tensor, sampling_results: list[Any], batch_gt_instances: list[Any], rcnn_train_cfg: Any
    ) -> dict[str, Any]:
        """Learns only from the objects that have a mask. The others still teach the box head."""
        targets = self.get_targets(sampling_results, batch_gt_instances, rcnn_train_cfg)
        labels = torch.cat([sampled.pos_gt_labels for sampled in sampling_results])
        by_image = [
            _has_mask(truth.masks).to(labels.device)[sampled.pos_assigned_gt_inds]
            for sampled, truth in zip(sampling_results, batch_gt_instances, strict=True)
        ]
        has_mask = torch.cat(by_image)
        if not has_mask.all():
            mask_preds = mask_preds[has_mask]
            targets = targets[has_mask]
            labels = labels[has_mask]
        loss = self.loss_mask(mask_preds, targets, self._channels(labels)) if len(labels) else mask_preds.sum()
        return {"loss_mask": {"loss_mask": loss}, "mask_targets": targets}

    def _predict_by_feat_single(
        self,
        mask_preds: Tensor,
        bboxes: Tensor,
        labels: Tensor,
        img_meta: dict[str, Any],
        rcnn_test_cfg: Any,
        rescale: bool = False,
        activate_map: bool = False,
    ) -> Any:
        """Pastes each mask within its own box and returns RLEs, where the stock head fills an image for each."""
        if not rescale or rcnn_test_cfg.mask_thr_binary < 0.5:
            return super()._predict_by_feat_single(
                mask_preds, bboxes, labels, img_meta, rcnn_test_cfg, rescale, activate_map
            )
        bboxes /= bboxes.new_tensor(img_meta["scale_factor"]).repeat(2)  # in place, as the caller relies on
        if activate_map:  # they are probabilities already
            mask_preds = torch.as_tensor(mask_preds, device=bboxes.device)
        grids = mask_preds[torch.arange(len(labels), device=labels.device), self._channels(labels)]
        if not activate_map:
            grids = grids.sigmoid()
        height, width = img_meta["ori_shape"][:2]
        paste = pasted_singly if grids.is_cpu else pasted_together
        return paste(grids, bboxes, rcnn_test_cfg.mask_thr_binary, width, height)

    def _channels(self, labels: Tensor) -> Tensor:
        """Which of the head's outputs is each object's mask."""
        return torch.zeros_like(labels) if self.class_agnostic else labels


def _has_mask(outlines: Any) -> Tensor:
    """`Samples` stands a single point in for a missing mask."""
    if isinstance(outlines.masks, np.ndarray):
        return torch.from_numpy(outlines.masks.any(axis=(1, 2)))
    return torch.tensor(list(map(has_outline, outlines.masks)), dtype=torch.bool)
