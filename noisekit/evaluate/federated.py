"""LVIS's rules, put in COCO's terms, so that one matching serves both. The tests hold them equal to lvis-api."""

from dataclasses import replace

import numpy as np

from noisekit.data.annotations import Annotations
from noisekit.data.detections import Detections
from noisekit.data.polygons import Ints, Polygons
from noisekit.data.records import MAX_COORDINATE
from noisekit.evaluate.caps import LVIS_CAP

EVERYWHERE = np.array([-2, -2, 5, 5]) * MAX_COORDINATE  # a box around any other


def judged(truth: Annotations, detections: Detections) -> Ints:
    """The rows of each image's best detections, without those of classes that nobody looked for in it."""
    order = np.lexsort((-detections.scores, detections.image))
    images = detections.image[order]
    ranks = np.arange(len(order)) - np.searchsorted(images, images)
    best = order[ranks < LVIS_CAP]

    numbers = {name: number for number, name in enumerate(truth.classes)}
    checked = np.zeros((len(truth.images), len(truth.classes)), bool)
    checked[truth.image, truth.label] = True
    for row, image in enumerate(truth.images):
        if image.absent is None:
            checked[row] = True
        else:
            checked[row, [numbers[name] for name in image.absent if name in numbers]] = True
    return best[checked[detections.image[best], detections.label[best]]]


def with_unlabelled_regions(truth: Annotations) -> Annotations:
    """Where only some objects of a class are labelled, a crowd of it fills the image.

    A detection then finds an object as before, or else falls on the crowd, and counts neither for nor against.
    """
    numbers = {name: number for number, name in enumerate(truth.classes)}
    places = []
    rings: list[list[list[float]]] = []
    for row, image in enumerate(truth.images):
        for name in sorted(name for name in image.partial if name in numbers):
            places.append((row, numbers[name]))
            rings.append([[0, 0, image.width, 0, image.width, image.height, 0, image.height]])
    if not (places and len(truth)):
        return truth
    count = len(places)
    crowds = replace(
        truth,
        image=np.array(places)[:, 0],
        label=np.array(places)[:, 1],
        boxes=np.tile(EVERYWHERE, (count, 1)),
        area=np.ones(count),
        crowd=np.ones(count, bool),
        polygons=Polygons.from_lists(rings),
        rles=np.full(count, None),
        position=np.full(count, -1),
    )
    longer = truth.take(np.concatenate([np.arange(len(truth)), np.zeros(count, np.int64)]))
    return longer.put(len(truth) + np.arange(count), crowds)
