"""What is odd about a set of labels, though it does not stop a study."""

import numpy as np

from noisekit.data.annotations import SIZES, Annotations, box_areas, box_iou, clip_boxes
from noisekit.data.polygons import Bools

FEW_OBJECTS = 30
MAX_CLASSES_NAMED = 20  # in a message
FAR_IOU = 0.5  # between an object's box and the box around its mask


def lacks_area(labels: Annotations) -> Bools:
    """(N,) whether nothing of an object's box lies in its image."""
    return box_areas(clip_boxes(labels.boxes, labels.sizes)) <= 0


def oddities(labels: Annotations) -> dict[str, int]:
    """How often each oddity occurs, for those that do."""
    objects = labels.take(~labels.crowd)
    far_from_mask = objects.has_mask & (box_iou(objects.boxes, objects.mask_boxes()) < FAR_IOU)
    without_mask = (~objects.has_mask).sum() if objects.is_segmented else 0
    counts = {
        f"boxes that lie far from their masks (IoU under {FAR_IOU})": far_from_mask.sum(),
        "boxes without area in the image": lacks_area(objects).sum(),
        "objects without a mask, which count for boxes only": without_mask,
    }
    return {what: int(count) for what, count in counts.items() if count}


def rare_classes(labels: Annotations) -> list[str]:
    """A line on the classes that have too few objects to test on, if there are some."""
    rare = [f"{name} ({sum(sizes)})" for name, sizes in size_counts(labels).items() if sum(sizes) < FEW_OBJECTS]
    if not rare:
        return []
    return [f"classes with under {FEW_OBJECTS} objects, too few for a slope to mean much: {listed_classes(rare)}"]


def listed_classes(names: list[str]) -> str:
    listed = ", ".join(names[:MAX_CLASSES_NAMED])
    if len(names) > MAX_CLASSES_NAMED:
        listed += f" and {len(names) - MAX_CLASSES_NAMED} more"
    return listed


def size_counts(labels: Annotations) -> dict[str, list[int]]:
    """For each class, its small, medium and large objects. Crowds are not counted."""
    counted = ~labels.crowd
    counts = np.zeros((len(labels.classes), len(SIZES)), int)
    np.add.at(counts, (labels.label[counted], labels.size_bins[counted]), 1)
    return dict(zip(labels.classes, counts.tolist(), strict=True))
