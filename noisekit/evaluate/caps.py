"""How many detections of one class in one image are scored. COCO's 100 would cap the AP of denser images."""

import math

import numpy as np

from noisekit.data.annotations import Annotations

COCO_CAP = 100
LVIS_CAP = 300  # of all classes together
STEP = 50  # caps are round numbers, so that few edits of a label move one


def room_for(objects: int) -> int:
    """A cap that leaves room for a false alarm beside every object."""
    return STEP * math.ceil(2 * objects / STEP)


def detection_cap(truth: Annotations) -> int:
    if truth.detection_cap:
        return truth.detection_cap
    if truth.is_federated:
        return LVIS_CAP
    groups = truth.image * len(truth.classes) + truth.label
    _, counts = np.unique(groups[~truth.crowd], return_counts=True)
    most = int(counts.max(initial=0))
    return room_for(most) if most > COCO_CAP else COCO_CAP
