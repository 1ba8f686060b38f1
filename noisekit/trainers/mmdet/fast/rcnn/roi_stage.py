"""One stage of the RoI head: a Mask R-CNN has one, and a cascade several.

Its sampled boxes come to the host in one copy. The host knows from them which level of the pyramid each is pooled
from, and draws their masks, so the heads run on just the RoIs that count.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from noisekit.data import masks
from noisekit.data.polygons import Bools, Ints, Polygons
from noisekit.trainers.mmdet.fast.rcnn import targets
from noisekit.trainers.mmdet.fast.rcnn.batch import Batch, Truth
from noisekit.trainers.mmdet.fast.rcnn.coding import decode, encode, gather_boxes
from noisekit.trainers.mmdet.fast.rcnn.proposals import Proposals
from noisekit.trainers.mmdet.fast.rcnn.rpn_head import Pyramid
from noisekit.trainers.mmdet.fast.rcnn.targets import IGNORED, NEGATIVE
from noisekit.trainers.transfer import upload

NO_OBJECT = -1


class Sampled(NamedTuple):
    """(B, K) boxes on the device."""

    boxes: Tensor
    assigned: Tensor
    chosen: Tensor  # their places among the candidates, of which the objects themselves may be the first


class Rois(NamedTuple):
    """R boxes on the host."""

    place: Ints  # (R,) among the B·K that were sampled
    image: Ints
    boxes: NDArray[np.float32]  # (R, 4)
    object: Ints  # among the batch's B·G, or NO_OBJECT

    def take(self, rows: Ints | Bools) -> Rois:
        return Rois(self.place[rows], self.image[rows], self.boxes[rows], self.object[rows])


@dataclass(frozen=True)
class Stage:
    """The stock modules of one stage."""

    assigner: Any
    sampler: Any
    box_extractor: Any
    box_head: Any
    mask_extractor: Any | None
    mask_head: Any | None
    mask_side: int | None

    def learn(
        self, pyramid: Pyramid, proposals: Proposals, batch: Batch, truth: Truth, *, refines: bool
    ) -> tuple[dict[str, Tensor], Proposals]:
        """Its losses, and the next stage's proposals if it `refines` them."""
        sampled = self.sample(proposals, truth)
        rois, features = _pooled(self.box_extractor, pyramid, _on_host(sampled, batch))
        logits, offsets = self.box_head(features)
        losses = self._box_losses(logits, offsets, rois, batch)
        if self.mask_head:
            losses["loss_mask"] = self._mask_loss(pyramid, rois, batch)
        if refines:
            proposals = self._refined(sampled, rois, offsets.detach(), truth)
        return losses, proposals

    def sample(self, proposals: Proposals, truth: Truth) -> Sampled:
        boxes = proposals.boxes
        assigned = targets.assign(self.assigner, boxes.mT.contiguous(), proposals.is_valid, truth)
        if self.sampler.add_gt_as_proposals:
            boxes = torch.cat([truth.boxes, boxes], dim=1)
            assigned = torch.cat([truth.numbers, assigned], dim=1)
        index, assigned = targets.sample(self.sampler, assigned)
        return Sampled(gather_boxes(boxes, index), assigned, index)

    def _box_losses(self, logits: Tensor, offsets: Tensor, rois: Rois, batch: Batch) -> dict[str, Tensor]:
        head = self.box_head
        device = logits.device
        positives = np.flatnonzero(rois.object != NO_OBJECT)
        objects = rois.object[positives]
        labels = np.full(len(rois.object), head.num_classes)
        labels[positives] = batch.labels.ravel()[objects]
        priors = torch.from_numpy(rois.boxes[positives])
        wanted = encode(head.bbox_coder, priors, torch.from_numpy(batch.boxes.reshape(-1, 4)[objects]))
        rows = positives if head.reg_class_agnostic else positives * head.num_classes + labels[positives]
        given = offsets.reshape(-1, 4).index_select(0, upload(rows, device))
        count = max(1, len(labels))
        return {
            "loss_cls": head.loss_cls(logits, upload(labels, device), avg_factor=count),
            "loss_bbox": head.loss_bbox(given, upload(wanted, device), avg_factor=count),
        }

    def _mask_loss(self, pyramid: Pyramid, rois: Rois, batch: Batch) -> Tensor:
        """Only the objects that have a mask teach it."""
        assert self.mask_head and self.mask_side and batch.outlines is not None
        has_mask = (rois.object != NO_OBJECT) & (batch.outlines.ring_counts[rois.object] > 0)
        rois, features = _pooled(self.mask_extractor, pyramid, rois.take(has_mask))
        logits = self.mask_head(features)  # a GPU is at work on this while the host draws
        if not len(logits):
            return logits.sum()
        height, width = batch.pixels.shape[2:]
        boxes = rois.boxes.clip(0, np.array([width, height] * 2, np.float32))
        wanted = upload(mask_targets(batch.outlines.take(rois.object), boxes, self.mask_side), logits.device)
        labels = batch.labels.ravel()[rois.object]
        channels = np.zeros_like(labels) if self.mask_head.class_agnostic else labels
        return self.mask_head.loss_mask(logits, wanted.float(), upload(channels, logits.device)).squeeze(0)

    def _refined(self, sampled: Sampled, rois: Rois, offsets: Tensor, truth: Truth) -> Proposals:
        """The sampled proposals as the box head would move them, without the objects that were added to them."""
        in_order = torch.zeros_like(sampled.boxes)
        in_order.view(-1, 4).index_copy_(0, upload(rois.place, offsets.device), offsets)
        added = truth.boxes.shape[1] if self.sampler.add_gt_as_proposals else 0
        is_valid = (sampled.assigned != IGNORED) & (sampled.chosen >= added)
        return Proposals(decode(self.box_head.bbox_coder, sampled.boxes, in_order, truth.sizes), is_valid)


def _on_host(sampled: Sampled, batch: Batch) -> Rois:
    table = torch.cat([sampled.boxes, sampled.assigned[..., None]], dim=2).cpu().numpy().reshape(-1, 5)
    assigned = table[:, 4].astype(np.int64)
    place = np.arange(len(table))
    image = place // sampled.boxes.shape[1]
    objects = np.where(assigned > NEGATIVE, image * batch.labels.shape[1] + assigned - 1, NO_OBJECT)
    return Rois(place, image, table[:, :4], objects).take(assigned != IGNORED)


def _pooled(extractor: Any, pyramid: Pyramid, rois: Rois) -> tuple[Rois, Tensor]:
    """The RoIs in the order of their levels, and their features."""
    rows = torch.from_numpy(np.column_stack([rois.image.astype(np.float32), rois.boxes]))
    levels = extractor.map_roi_levels(rows, extractor.num_inputs).numpy()
    order = np.argsort(levels, kind="stable")
    counts = np.bincount(levels, minlength=extractor.num_inputs).tolist()
    by_level = upload(rows[order], pyramid[0].device).split(counts)
    levels_used = zip(extractor.roi_layers, pyramid, by_level, strict=False)
    pooled = [layer(features, boxes) for layer, features, boxes in levels_used if len(boxes)]
    if not pooled:
        return rois, pyramid[0].new_zeros(0, extractor.out_channels, *extractor.roi_layers[0].output_size)
    return rois.take(order), torch.cat(pooled)


def mask_targets(outlines: Polygons, boxes: NDArray[np.float32], side: int) -> NDArray[np.uint8]:
    """(R, side, side) each outline within its box, drawn as the stock code draws it."""
    origins = boxes[:, :2]
    scales = side / np.maximum(boxes[:, 2:] - origins, 1)
    owner = np.repeat(np.arange(len(outlines)), outlines.vertex_counts)
    in_boxes = Polygons((outlines.xy - origins[owner]) * scales[owner], outlines.ring_sizes, outlines.ring_counts)
    rles = masks.draw_all(in_boxes, np.full((len(outlines), 2), side))
    return np.ascontiguousarray(masks.decode(rles).transpose(2, 0, 1))
