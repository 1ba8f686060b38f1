"""From a batch to its losses."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor

from noisekit.trainers.mmdet.fast.rcnn.batch import Batch, collate, normalised, truth_of
from noisekit.trainers.mmdet.fast.rcnn.roi_stage import Stage


class BatchedStep:
    """For a model whose config `coverage.covers`. The losses have their stock names."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.stages = list(_stages(model.roi_head))
        preprocessor = model.data_preprocessor
        self.collate = partial(
            collate, divisor=preprocessor.pad_size_divisor, flips_channels=preprocessor._channel_conversion
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        model = self.model
        preprocessor = model.data_preprocessor
        device = preprocessor.mean.device
        truth = truth_of(batch, preprocessor.pad_size_divisor, device)
        pyramid = model.extract_feat(normalised(batch, preprocessor, device))
        # This comes before NMS, so that the host gives it out while a GPU is still busy with the backbone.
        losses = model.rpn_head.losses(pyramid, truth)
        settings = model.train_cfg.get("rpn_proposal", model.test_cfg.rpn)
        proposals = model.rpn_head.proposals(pyramid, truth.sizes, settings)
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
