"""The limits that a detector sets on its proposals and detections in one image. They must not be what caps its AP."""

import copy

from noisekit.evaluate.caps import room_for
from noisekit.trainers.mmdet.configs import Config, nodes


def lowest_cap(settings: Config | None) -> int | None:
    """Of a model's `train_cfg` or `test_cfg`."""
    caps = [node["max_per_img"] for node in nodes(settings) if isinstance(node.get("max_per_img"), int)]
    return min((cap for cap in caps if cap > 0), default=None)


def widened(settings: Config, objects: int) -> Config:
    """An R-CNN's `train_cfg` or `test_cfg`, with room for an image of so many objects if it had none."""
    cap = lowest_cap(settings)
    if cap is None or objects <= cap:
        return settings
    settings = copy.deepcopy(settings)
    for node in nodes(settings):
        if "max_per_img" in node:
            node["max_per_img"] = max(node["max_per_img"], room_for(objects))
        if "nms_pre" in node:
            node["nms_pre"] = max(node["nms_pre"], 2 * room_for(objects))
    return settings
