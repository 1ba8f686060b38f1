"""From a batch to its losses."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor, nn

from noisekit.trainers.mmdet.fast.graphs import Graphed
from noisekit.trainers.mmdet.fast.rcnn.batch import Batch, collate, normalised, truth_of
from noisekit.trainers.mmdet.fast.rcnn.roi_stage import Stage
from noisekit.trainers.mmdet.fast.resnet import FoldedResNet
from noisekit.trainers.mmdet.fast.roi_align import RowFPN


class BatchedStep:
    """For a model whose config `coverage.covers`. The losses have their stock names."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.stages = list(_stages(model.roi_head))
        self.graphed = Graphed(self._dense, _trunk_parameters(model)) if _can_be_graphed(model) else None
        preprocessor = model.data_preprocessor
        self.collate = partial(
            collate, divisor=preprocessor.pad_size_divisor, flips_channels=preprocessor._channel_conversion
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        model = self.model
        preprocessor = model.data_preprocessor
        device = preprocessor.mean.device
        truth = truth_of(batch, preprocessor.pad_size_divisor, device)
        logits, offsets, *levels = (self.graphed or self._dense)(normalised(batch, preprocessor, device))
        pyramid = tuple(levels)
        # This comes before NMS, so that the host gives it out while a GPU is still busy with the backbone.
        losses = model.rpn_head.losses(pyramid, truth)
        settings = model.train_cfg.get("rpn_proposal", model.test_cfg.rpn)
        proposals = model.rpn_head.proposals(pyramid, logits, offsets, truth.sizes, settings)
        if not pyramid[0].is_cpu:
            pyramid = tuple(level.contiguous() for level in pyramid)  # or each RoIAlign would make this copy

        weights = getattr(model.roi_head, "stage_loss_weights", None)
        for number, stage in enumerate(self.stages):
            refines = stage is not self.stages[-1]
            of_stage, proposals = stage.learn(pyramid, proposals, batch, truth, refines=refines)
            if weights:
                of_stage = {f"s{number}.{name}": loss * weights[number] for name, loss in of_stage.items()}
            losses |= of_stage
        return losses

    def _dense(self, images: Tensor) -> tuple[Tensor, ...]:
        """All that follows from the pixels alone: each anchor's logit and offsets, and then the pyramid's levels."""
        pyramid = self.model.extract_feat(images)
        return *self.model.rpn_head.maps(pyramid), *pyramid

    def release(self, *, for_good: bool) -> None:
        if self.graphed:
            self.graphed.release(for_good=for_good)


def _can_be_graphed(model: Any) -> bool:
    """Other layers than these may wait for the GPU, or decide on the host what to do."""
    has_plain_backbone = isinstance(model.backbone, FoldedResNet) and model.backbone.is_plain
    has_plain_neck = isinstance(getattr(model, "neck", None), RowFPN)
    return has_plain_backbone and has_plain_neck and model.data_preprocessor.mean.is_cuda


def _trunk_parameters(model: Any) -> list[nn.Parameter]:
    parameters = [*model.backbone.parameters(), *model.neck.parameters()]
    return [parameter for parameter in parameters if parameter.requires_grad]


def _stages(roi_head: Any) -> Iterator[Stage]:
    is_cascade = hasattr(roi_head, "num_stages")

    def part(name: str, number: int) -> Any:
        parts = getattr(roi_head, name, None)
        return parts[number] if is_cascade and parts is not None else parts

    for number in range(roi_head.num_stages if is_cascade else 1):
        yield Stage(
            assigner=part("bbox_assigner", number),
            sampler=part("bbox_sampler", number),
            box_extractor=part("bbox_roi_extractor", number),
            box_head=part("bbox_head", number),
            mask_extractor=part("mask_roi_extractor", number),
            mask_head=part("mask_head", number),
            mask_side=part("train_cfg", number).get("mask_size"),
        )
