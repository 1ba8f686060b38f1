"""A mask head for labels in which some objects have only a box."""

from typing import Any

import numpy as np
import torch
from mmdet.models import FCNMaskHead
from torch import Tensor


class MaskHead(FCNMaskHead):
    """Learns masks only from the objects that have one. The others still teach the box head."""

    def loss_and_target(
        self, mask_preds: Tensor, sampling_results: list[Any], batch_gt_instances: list[Any], rcnn_train_cfg: Any
    ) -> dict[str, Any]:
        targets = self.get_targets(sampling_results, batch_gt_instances, rcnn_train_cfg)
        labels = torch.cat([sampled.pos_gt_labels for sampled in sampling_results])
        drawn = torch.cat(
            [
                _has_mask(truth.masks).to(labels.device)[sampled.pos_assigned_gt_inds]
                for sampled, truth in zip(sampling_results, batch_gt_instances, strict=True)
            ]
        )
        if not drawn.all():
            mask_preds, targets, labels = mask_preds[drawn], targets[drawn], labels[drawn]
        channels = torch.zeros_like(labels) if self.class_agnostic else labels
        loss = self.loss_mask(mask_preds, targets, channels) if len(labels) else mask_preds.sum()
        return {"loss_mask": {"loss_mask": loss}, "mask_targets": targets}


def _has_mask(masks: Any) -> Tensor:
    """`Samples` stands a single point in for a missing mask."""
    extents = [len(rings) > 1 or np.ptp(rings[0].reshape(-1, 2), axis=0).any() for rings in masks.masks]
    return torch.tensor(extents, dtype=torch.bool)
