"""What is odd about a set of labels, though it does not stop a study."""

import numpy as np

from noisekit.data.annotations import Annotations, box_areas, box_iou, clip_boxes
from noisekit.data.polygons import Bools

FEW_OBJECTS = 30
MAX_DETECTIONS = 100  # COCO scores this many for each image and class, and the recipes predict no more


def lacks_area(labels: Annotations) -> Bools:
    """(N,) whether nothing of an object's box lies in its image."""
    return box_areas(clip_boxes(labels.boxes, labels.sizes)) <= 0


def oddities(labels: Annotations) -> dict[str, int]:
    objects = labels.take(~labels.crowd)
    astray = objects.has_mask & (box_iou(objects.boxes, objects.mask_boxes()) < 0.5)
    counts = {
        "boxes that lie far from their masks (IoU under 0.5)": astray.sum(),
        "boxes without area in the image": lacks_area(objects).sum(),
        "objects without a mask, which count for boxes only": (~objects.has_mask).sum() * objects.is_segmented,
        f"images with over {MAX_DETECTIONS} objects, not all of which can be found": (
            np.bincount(objects.image) > MAX_DETECTIONS
        ).sum(),
    }
    return {what: int(count) for what, count in counts.items() if count}


def rare_classes(labels: Annotations) -> list[str]:
    """A line on the classes that have too few objects to test on, if there are some."""
    few = [f"{name} ({sum(sizes)})" for name, sizes in size_counts(labels).items() if sum(sizes) < FEW_OBJECTS]
    listed = ", ".join(few[:20]) + (f" and {len(few) - 20} more" if len(few) > 20 else "")
    return [f"classes with under {FEW_OBJECTS} objects, too few for a slope to mean much: {listed}"] if few else []


def size_counts(labels: Annotations) -> dict[str, list[int]]:
    """For each class, its small, medium and large objects. Crowds are not counted."""
    counts = np.zeros((len(labels.classes), 3), int)
    np.add.at(counts, (labels.label[~labels.crowd], labels.size_bins[~labels.crowd]), 1)
    return dict(zip(labels.classes, counts.tolist(), strict=True))
