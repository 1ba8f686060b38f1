"""From labelled images to the scenes and batches that a network takes."""

from collections.abc import Iterator, Sequence

import numpy as np
import PIL.Image
import torch
from torch import Tensor

from noisekit.data.annotations import Annotations, corners
from noisekit.data.image_files import Split
from noisekit.data.polygons import Ints
from noisekit.refine.boxes.network import Network, Scene


def scene_rows(network: Network, labels: Annotations, rows: Ints) -> list[Ints]:
    """`rows` by scene, in the order of their images."""
    if len(rows) == 0:
        return []
    rows = rows[np.argsort(labels.image[rows], kind="stable")]
    if network.one_box_a_scene:
        return np.split(rows, len(rows))
    image_starts = np.flatnonzero(np.diff(labels.image[rows])) + 1
    return np.split(rows, image_starts)


def scenes_of(network: Network, split: Split, rows_by_scene: Sequence[Ints]) -> Iterator[Scene]:
    """Each image is decoded once, if its scenes follow one another."""
    labels = split.labels
    decoded_index = None
    for rows in rows_by_scene:
        index = labels.image[rows[0]]
        if index != decoded_index:
            image = PIL.Image.fromarray(split.images[index].pixels())
            decoded_index = index
        boxes = corners(labels.boxes[rows]).clip(0, edge_limits(image))
        yield network.scene(image, boxes)


def edge_limits(image: PIL.Image.Image) -> tuple[int, int, int, int]:
    """The most that a box's left, top, right and bottom can be."""
    return image.width, image.height, image.width, image.height


def batch_of(network: Network, scenes: Sequence[Scene]) -> tuple[Tensor, Tensor]:
    """The scene of each box, and the boxes."""
    owners = np.repeat(np.arange(len(scenes)), [len(scene.boxes) for scene in scenes])
    boxes = np.vstack([scene.boxes for scene in scenes]).astype(np.float32)
    return torch.from_numpy(owners).to(network.device), torch.from_numpy(boxes).to(network.device)
