"""All that follows from the shapes of a feature pyramid. It is worked out on the host, once for each shape."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from noisekit.data.polygons import Ints, starts_of
from noisekit.trainers.transfer import upload

SHAPES_KEPT = 48  # COCO's batches have about 36. A full-size one takes 8 MB.
OUTSIDE = -1


class Grid(NamedTuple):
    """P positions, level by level and row by row. Each has the same few anchors."""

    anchors: Tensor  # (4, A) corners
    positions: Tensor  # (2, P) x and y, in the image's pixels
    neighbours: Tensor  # (P, 9) the positions that a 3×3 convolution reads there, or OUTSIDE


@lru_cache(SHAPES_KEPT)
def grid_for(generator: Any, shapes: tuple[tuple[int, ...], ...], device: torch.device) -> Grid:
    """`shapes` are each level's height and width."""
    anchors = torch.cat(generator.grid_priors(shapes, device="cpu"))
    starts = starts_of(np.prod(shapes, axis=1))
    positions = [
        np.indices(shape)[::-1].reshape(2, -1) * np.array(stride)[:, None]
        for shape, stride in zip(shapes, generator.strides, strict=True)
    ]
    neighbours = [_neighbours(shape, start) for shape, start in zip(shapes, starts, strict=False)]
    return Grid(
        anchors=upload(anchors.T.contiguous(), device),
        positions=upload(np.hstack(positions).astype(np.float32), device),
        neighbours=upload(np.vstack(neighbours).astype(np.int32), device),
    )


def _neighbours(shape: tuple[int, ...], start: int) -> Ints:
    numbered = start + np.arange(np.prod(shape)).reshape(shape)
    padded = np.pad(numbered, 1, constant_values=OUTSIDE)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).reshape(-1, 9)


def usable(grid: Grid, sizes: Tensor, padded_sizes: Tensor, allowed_border: int) -> Tensor:
    """(B, A) the anchors that learn: those on their own image, and not on what the batch added to it."""
    on_image = (grid.positions < padded_sizes.mT).all(dim=1)
    anchors_a_position = grid.anchors.shape[1] // grid.positions.shape[1]
    is_usable = on_image[..., None].expand(-1, -1, anchors_a_position).flatten(1)
    if allowed_border < 0:
        return is_usable
    lower, upper = grid.anchors.chunk(2)
    is_within = (lower >= -allowed_border) & (upper < sizes.mT + allowed_border)
    return is_usable & is_within.all(dim=1)
