"""The recipes' detectors, as MMDetection configs. The tests hold the R50 ones equal to MMDetection's own."""

from typing import NamedTuple

from noisekit.trainers.mmdet.configs import Config, merged

CLASSES = 80  # until a dataset says otherwise


class _CascadeStage(NamedTuple):
    iou: float  # above which a proposal is positive
    centre_std: float  # the spreads of its offsets
    extent_std: float
    loss_weight: float


_CASCADE_STAGES = (
    _CascadeStage(iou=0.5, centre_std=0.1, extent_std=0.2, loss_weight=1),
    _CascadeStage(iou=0.6, centre_std=0.05, extent_std=0.1, loss_weight=0.5),
    _CascadeStage(iou=0.7, centre_std=0.033, extent_std=0.067, loss_weight=0.25),
)


def _coder(centre_std: float, extent_std: float) -> Config:
    stds = [centre_std, centre_std, extent_std, extent_std]
    return {"type": "DeltaXYWHBBoxCoder", "target_means": [0.0] * 4, "target_stds": stds}


def _loss(name: str, **options: bool) -> Config:
    return {"type": name, "loss_weight": 1.0, **options}


def _extractor(size: int) -> Config:
    return {
        "type": "SingleRoIExtractor",
        "roi_layer": {"type": "RoIAlign", "output_size": size, "sampling_ratio": 0},
        "out_channels": 256,
        "featmap_strides": [4, 8, 16, 32],
    }


def _targets(positive_iou: float, negative_iou: float, samples: int, positive_share: float, add_truth: bool) -> Config:
    return {
        "assigner": {
            "type": "MaxIoUAssigner",
            "pos_iou_thr": positive_iou,
            "neg_iou_thr": negative_iou,
            "min_pos_iou": negative_iou,
            "match_low_quality": True,
            "ignore_iof_thr": -1,
        },
        "sampler": {
            "type": "RandomSampler",
            "num": samples,
            "pos_fraction": positive_share,
            "neg_pos_ub": -1,
            "add_gt_as_proposals": add_truth,
        },
        "pos_weight": -1,
        "debug": False,
    }


def _proposals(candidates: int) -> Config:
    nms = {"type": "nms", "iou_threshold": 0.7}
    return {"nms_pre": candidates, "max_per_img": 1000, "nms": nms, "min_bbox_size": 0}


def mask_rcnn_r50() -> Config:
    """Mask R-CNN with a ResNet-50 and an FPN, for ImageNet weights."""
    return {
        "type": "MaskRCNN",
        "data_preprocessor": {
            "type": "DetDataPreprocessor",
            "mean": [123.675, 116.28, 103.53],
            "std": [58.395, 57.12, 57.375],
            "bgr_to_rgb": True,
            "pad_mask": True,
            "pad_size_divisor": 32,
        },
        "backbone": {
            "type": "ResNet",
            "depth": 50,
            "num_stages": 4,
            "out_indices": [0, 1, 2, 3],
            "frozen_stages": 1,
            "norm_cfg": {"type": "BN", "requires_grad": True},
            "norm_eval": True,
            "style": "pytorch",
            "init_cfg": None,
        },
        "neck": {"type": "FPN", "in_channels": [256, 512, 1024, 2048], "out_channels": 256, "num_outs": 5},
        "rpn_head": {
            "type": "RPNHead",
            "in_channels": 256,
            "feat_channels": 256,
            "anchor_generator": {
                "type": "AnchorGenerator",
                "scales": [8],
                "ratios": [0.5, 1.0, 2.0],
                "strides": [4, 8, 16, 32, 64],
            },
            "bbox_coder": _coder(1.0, 1.0),
            "loss_cls": _loss("CrossEntropyLoss", use_sigmoid=True),
            "loss_bbox": _loss("L1Loss"),
        },
        "roi_head": {
            "type": "StandardRoIHead",
            "bbox_roi_extractor": _extractor(7),
            "bbox_head": {
                "type": "Shared2FCBBoxHead",
                "in_channels": 256,
                "fc_out_channels": 1024,
                "roi_feat_size": 7,
                "num_classes": CLASSES,
                "bbox_coder": _coder(0.1, 0.2),
                "reg_class_agnostic": False,
                "loss_cls": _loss("CrossEntropyLoss", use_sigmoid=False),
                "loss_bbox": _loss("L1Loss"),
            },
            "mask_roi_extractor": _extractor(14),
            "mask_head": {
                "type": "FCNMaskHead",
                "num_convs": 4,
                "in_channels": 256,
                "conv_out_channels": 256,
                "num_classes": CLASSES,
                "loss_mask": _loss("CrossEntropyLoss", use_mask=True),
            },
        },
        "train_cfg": {
            "rpn": _targets(0.7, 0.3, 256, 0.5, add_truth=False) | {"allowed_border": -1},
            "rpn_proposal": _proposals(2000),
            "rcnn": _targets(0.5, 0.5, 512, 0.25, add_truth=True) | {"mask_size": 28},
        },
        "test_cfg": {
            "rpn": _proposals(1000),
            "rcnn": {
                "score_thr": 0.05,
                "nms": {"type": "nms", "iou_threshold": 0.5},
                "max_per_img": 100,
                "mask_thr_binary": 0.5,
            },
        },
    }


def mask_rcnn_r50_scratch() -> Config:
    """The same with GroupNorm throughout, which trains from random weights at a batch of two."""
    norm = {"norm_cfg": {"type": "GN", "num_groups": 32, "requires_grad": True}}
    return merged(
        mask_rcnn_r50(),
        {
            "backbone": {"frozen_stages": -1, "zero_init_residual": False, **norm},
            "neck": norm,
            "roi_head": {
                "bbox_head": {"type": "Shared4Conv1FCBBoxHead", "conv_out_channels": 256, **norm},
                "mask_head": norm,
            },
        },
    )


def mask_rcnn_r18() -> Config:
    """A narrow Mask R-CNN for small images and a CPU."""
    width = 64
    proposals = {"nms_pre": 100, "max_per_img": 50}
    return merged(
        mask_rcnn_r50(),
        {
            "backbone": {"depth": 18, "frozen_stages": 2},
            "neck": {"in_channels": [64, 128, 256, 512], "out_channels": width},
            "rpn_head": {"in_channels": width, "feat_channels": width, "anchor_generator": {"scales": [4]}},
            "roi_head": {
                "bbox_roi_extractor": {"out_channels": width, "finest_scale": 28},
                "bbox_head": {"in_channels": width, "fc_out_channels": 256, "reg_class_agnostic": True},
                "mask_roi_extractor": {"out_channels": width},
                "mask_head": {"num_convs": 2, "in_channels": width, "conv_out_channels": 32},
            },
            "train_cfg": {
                "rpn": {"sampler": {"num": 64}},
                "rpn_proposal": proposals,
                "rcnn": {"sampler": {"num": 32, "pos_fraction": 0.5}},
            },
            "test_cfg": {"rpn": proposals},
        },
    )


def cascade(base: Config) -> Config:
    """Cascade R-CNN for boxes, on the parts of a Mask R-CNN. Each of three stages asks for a tighter box."""
    roi_head = base["roi_head"]
    sampler = base["train_cfg"]["rcnn"]["sampler"]
    head = roi_head["bbox_head"] | {"reg_class_agnostic": True, "loss_bbox": _loss("SmoothL1Loss") | {"beta": 1.0}}
    heads = []
    targets = []
    for stage in _CASCADE_STAGES:
        heads.append(head | {"bbox_coder": _coder(stage.centre_std, stage.extent_std)})
        stage_targets = _targets(stage.iou, stage.iou, sampler["num"], sampler["pos_fraction"], add_truth=True)
        targets.append(merged(stage_targets, {"assigner": {"match_low_quality": False}}))
    changes = {
        "type": "CascadeRCNN",
        "data_preprocessor": {"pad_mask": False},
        "rpn_head": {"loss_bbox": _loss("SmoothL1Loss") | {"beta": 1 / 9}},
        "train_cfg": {"rcnn": targets},
    }
    return merged(base, changes) | {
        "roi_head": {
            "type": "CascadeRoIHead",
            "num_stages": len(_CASCADE_STAGES),
            "stage_loss_weights": [stage.loss_weight for stage in _CASCADE_STAGES],
            "bbox_roi_extractor": roi_head["bbox_roi_extractor"],
            "bbox_head": heads,
        }
    }


def cascade_rcnn_convnext_b() -> Config:
    changes = {
        "neck": {"in_channels": [128, 256, 512, 1024]},
        "train_cfg": {"rpn": {"allowed_border": 0}, "rpn_proposal": {"max_per_img": 2000}},
    }
    return merged(cascade(mask_rcnn_r50()), changes) | {"backbone": {"type": "ConvNeXt", "size": "base"}}
