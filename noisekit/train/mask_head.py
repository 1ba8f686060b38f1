"""Mask R-CNN's mask head, for labels that may lack a mask and for results that are wanted as RLE."""

import math
from typing import Any

import numpy as np
import torch
from mmdet.models import FCNMaskHead
from numpy.typing import NDArray
from torch import Tensor

from noisekit.data import masks


class MaskHead(FCNMaskHead):
    def loss_and_target(
        self, mask_preds: Tensor, sampling_results: list[Any], batch_gt_instances: list[Any], rcnn_train_cfg: Any
    ) -> dict[str, Any]:
        """Learns only from the objects that have a mask. The others still teach the box head."""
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
        mask_preds = bboxes.new_tensor(np.array(mask_preds)) if activate_map else mask_preds
        chosen = mask_preds[torch.arange(len(labels)), torch.zeros_like(labels) if self.class_agnostic else labels]
        height, width = img_meta["ori_shape"][:2]
        rles = []
        grids = (chosen if activate_map else chosen.sigmoid()).cpu().numpy()
        for grid, (left, top, right, bottom) in zip(grids, bboxes.tolist(), strict=True):
            y, rows = _stretch(top, bottom, grid.shape[0], height)
            x, columns = _stretch(left, right, grid.shape[1], width)
            rles.append(
                masks.encode_patch(rcnn_test_cfg.mask_thr_binary <= (columns @ (rows @ grid).T).T, x, y, width, height)
            )
        return rles


def _stretch(start: float, end: float, cells: int, limit: int) -> tuple[int, NDArray[np.float32]]:
    """Along one axis: the first pixel of a box, and (pixel, cell) bilinear weights on the cells of its mask."""
    if not end > start:
        return 0, np.zeros((0, cells), np.float32)
    first, last = (min(max(edge, 0), limit) for edge in (math.floor(start), math.ceil(end)))
    at = (np.arange(first, last, dtype=np.float32) + 0.5 - start) * (cells / (end - start)) - 0.5
    return first, np.maximum(1 - np.abs(at[:, None] - np.arange(cells, dtype=np.float32)), 0)


def _has_mask(outlines: Any) -> Tensor:
    """`Samples` stands a single point in for a missing mask."""
    if isinstance(outlines.masks, np.ndarray):
        return torch.from_numpy(outlines.masks.any(axis=(1, 2)))
    extents = [len(rings) > 1 or np.ptp(rings[0].reshape(-1, 2), axis=0).any() for rings in outlines.masks]
    return torch.tensor(extents, dtype=torch.bool)
