"""Which models the batched step trains. It takes only options that it knows, so any other keeps the stock step."""

from typing import Any

from noisekit.trainers.mmdet.configs import Config, nodes

DETECTORS = ("FasterRCNN", "MaskRCNN", "CascadeRCNN")
PARTS = ("data_preprocessor", "rpn_head", "roi_head", "train_cfg", "test_cfg")
LAYERS = {"norm_cfg", "conv_cfg", "init_cfg"}  # the stock modules read these, whatever they hold

_BOX_HEAD = (
    "in_channels conv_out_channels fc_out_channels roi_feat_size num_classes reg_class_agnostic bbox_coder loss_cls "
    "loss_bbox"
)
_ROI_HEAD = "bbox_roi_extractor bbox_head mask_roi_extractor mask_head"
# By type, the options that may have any value. None stands for the plain mappings of `train_cfg` and `test_cfg`.
FREE = {
    "DetDataPreprocessor": "mean std bgr_to_rgb pad_mask pad_size_divisor",
    "RPNHead": "in_channels feat_channels anchor_generator bbox_coder loss_cls loss_bbox",
    "AnchorGenerator": "scales ratios strides",
    "DeltaXYWHBBoxCoder": "target_stds",
    "StandardRoIHead": _ROI_HEAD,
    "CascadeRoIHead": f"{_ROI_HEAD} num_stages stage_loss_weights",
    "SingleRoIExtractor": "roi_layer out_channels featmap_strides finest_scale",
    "RoIAlign": "output_size sampling_ratio",
    "Shared2FCBBoxHead": _BOX_HEAD,
    "Shared4Conv1FCBBoxHead": _BOX_HEAD,
    "FCNMaskHead": "num_convs in_channels conv_out_channels num_classes class_agnostic loss_mask",
    "CrossEntropyLoss": "use_sigmoid use_mask loss_weight",
    "L1Loss": "loss_weight",
    "SmoothL1Loss": "beta loss_weight",
    "MaxIoUAssigner": "pos_iou_thr neg_iou_thr min_pos_iou match_low_quality",
    "RandomSampler": "num pos_fraction add_gt_as_proposals",
    "nms": "iou_threshold",
    None: "rpn rpn_proposal rcnn assigner sampler allowed_border mask_size debug nms nms_pre max_per_img min_bbox_size "
    "score_thr mask_thr_binary",
}
FIXED = {"target_means": [0, 0, 0, 0], "ignore_iof_thr": -1, "neg_pos_ub": -1, "pos_weight": -1}
POSITIVE_NUMBERS = ("pos_iou_thr", "neg_iou_thr", "nms_pre", "max_per_img", "mask_size")


def covers(model: Config) -> bool:
    if model["type"] not in DETECTORS or not all(model.get(part) for part in PARTS):
        return False
    parts = [model[part] for part in PARTS]
    layers = {id(layer) for node in nodes(parts) for key in LAYERS for layer in nodes(node.get(key))}
    if not all(_is_known(node) for node in nodes(parts) if id(node) not in layers):
        return False
    rpn_targets = model["train_cfg"]["rpn"]
    is_cascade = model["roi_head"]["type"] == "CascadeRoIHead"
    box_heads = [node for node in nodes(model["roi_head"]["bbox_head"]) if node.get("type", "").endswith("BBoxHead")]
    return (
        bool(model["data_preprocessor"].get("mean"))
        and model["rpn_head"].get("loss_cls", {"use_sigmoid": True}).get("use_sigmoid", False)
        and not rpn_targets["sampler"].get("add_gt_as_proposals", True)
        and (not is_cascade or all(head.get("reg_class_agnostic") for head in box_heads))
    )


def _is_known(node: Config) -> bool:
    if node.get("type") not in FREE:
        return False
    free = {"type", *LAYERS, *FREE[node.get("type")].split()}
    return all(_is_usual(key, value) if key in free else FIXED.get(key, ()) == value for key, value in node.items())


def _is_usual(key: str, value: Any) -> bool:
    return key not in POSITIVE_NUMBERS or (isinstance(value, int | float) and value > 0)
