"""From grids of probabilities to RLEs. Each grid is stretched over its box, and is taken to be zero around it."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from noisekit.data import masks

GPU_PIXELS = 2**26  # of all the masks that are pasted at once, at 7 bytes each


def pasted_singly(grids: Tensor, boxes: Tensor, threshold: float, width: int, height: int) -> list[masks.Rle]:
    """For a CPU, which does best to look only inside each box."""
    rles = []
    for grid, (left, top, right, bottom) in zip(grids.numpy(), boxes.tolist(), strict=True):
        y, row_weights = _within(top, bottom, grid.shape[0], height)
        x, column_weights = _within(left, right, grid.shape[1], width)
        probabilities = (column_weights @ (row_weights @ grid).T).T
        rles.append(masks.encode_patch(probabilities >= threshold, x, y, width, height))
    return rles


def pasted_together(grids: Tensor, boxes: Tensor, threshold: float, width: int, height: int) -> list[masks.Rle]:
    """For a GPU, which fills whole images and sends back only where their runs end."""
    count_to = partial(torch.arange, dtype=torch.float32, device=grids.device)
    left, top, right, bottom = boxes.T[..., None]
    row_weights = _weights(count_to(height), count_to(grids.shape[1]), top, bottom)
    column_weights = _weights(count_to(width), count_to(grids.shape[2]), left, right)
    at_once = max(1, GPU_PIXELS // (width * height))
    rles = []
    for columns, rows in zip(column_weights.split(at_once), (row_weights @ grids).split(at_once), strict=True):
        is_inside = F.pad((columns @ rows.mT >= threshold).flatten(1), (1, 0))
        owners, changes = (is_inside[:, 1:] != is_inside[:, :-1]).nonzero().cpu().numpy().T
        by_mask = np.split(changes, np.searchsorted(owners, np.arange(1, len(rows))))
        rles += [masks.from_changes(of_mask, width, height) for of_mask in by_mask]
    return rles


def _within(start: float, end: float, cells: int, limit: int) -> tuple[int, NDArray[np.float32]]:
    """Along one axis: the first pixel of a box, and the weights of its pixels."""
    if not end > start:
        return 0, np.zeros((0, cells), np.float32)
    first = min(max(math.floor(start), 0), limit)
    last = min(max(math.ceil(end), 0), limit)
    return first, _weights(np.arange(first, last, dtype=np.float32), np.arange(cells, dtype=np.float32), start, end)


def _weights(pixels: Any, cells: Any, start: Any, end: Any) -> Any:
    """(..., pixel, cell) bilinear weights on the cells of a grid from `start` to `end`, as arrays or as tensors."""
    in_cells = (pixels + 0.5 - start) * (len(cells) / (end - start)) - 0.5
    return (1 - abs(in_cells[..., None] - cells)).clip(min=0)
