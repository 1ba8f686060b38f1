"""3×3 convolution by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.

For fp32 on a CPU, where torch convolves directly. The transforms are those of Lavin and Gray (2016). Each is
one matrix product on tiles of rows, and the result is within about 1e-5 of the direct one.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

CHUNK = 2**22  # floats of transformed input at a time


def _both_axes(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float64)
    return torch.kron(matrix, matrix).float()


_INPUT = _both_axes(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = _both_axes(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ]
)
_OUTPUT = _both_axes([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])


def _tiles(shape: torch.Size, margin: int) -> Tensor:
    """(position in a tile, tile): the row that it reads. Outside the map, that is one past the last."""
    batch, _, height, width = shape
    within = torch.arange(-margin, 4 + margin)[:, None]
    y = (within + torch.arange(0, height, 4))[:, None, None, :, None]
    x = (within + torch.arange(0, width, 4))[None, :, None, None, :]
    rows = (torch.arange(batch)[:, None, None] * height + y) * width + x
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return torch.where(inside, rows, batch * height * width).flatten(0, 1).flatten(1)


def _chunks(reads: Tensor, writes: Tensor, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    size = max(1, CHUNK // (36 * rows.shape[1]))
    return zip(reads.split(size, 1), writes.split(size, 1), strict=True)


def _as_map(rows: Tensor, shape: torch.Size) -> Tensor:
    return rows[:-1].view(shape[0], *shape[2:], -1).permute(0, 3, 1, 2)


def _as_rows(features: Tensor) -> Tensor:
    """With a last row of zeros, for the padding."""
    rows = features.new_empty(features[:, 0].numel() + 1, features.shape[1])
    rows[-1] = 0
    _as_map(rows, features.shape).copy_(features)
    return rows


def _gathered(transform: Tensor, rows: Tensor, tiles: Tensor) -> Tensor:
    """(36, tile, channel)"""
    return (transform @ rows.index_select(0, tiles.flatten()).view(len(tiles), -1)).view(36, tiles.shape[1], -1)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        kernels, rows = (_KERNEL @ weight.reshape(-1, 9).T).view(36, *weight.shape[:2]), _as_rows(features)
        output = rows.new_empty(len(rows), len(weight))
        for reads, writes in _chunks(_tiles(features.shape, 1), _tiles(features.shape, 0), rows):
            products = torch.bmm(_gathered(_INPUT, rows, reads), kernels.transpose(1, 2))
            tiles = (_OUTPUT @ products.view(36, -1)).view(-1, len(weight))
            output.index_copy_(0, writes.flatten(), tiles if bias is None else tiles.add_(bias))
        context.save_for_backward(rows, kernels)
        context.shape = features.shape
        return _as_map(output, features.shape).detach()  # no longer a view, so that a ReLU may work in place

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        rows, kernels = context.saved_tensors
        above, by_rows, by_kernels = _as_rows(gradients[0]), torch.zeros_like(rows), torch.zeros_like(kernels)
        all_reads, all_writes = _tiles(context.shape, 1), _tiles(context.shape, 0)
        # Outside the RoIs and the sampled anchors, a fine map's gradient is zero, and its tiles can be passed over.
        live = ((above.amax(dim=1) != 0) | (above.amin(dim=1) != 0))[all_writes].any(dim=0)
        for reads, writes in _chunks(all_reads[:, live], all_writes[:, live], rows) if live.any() else ():
            by_products = _gathered(_OUTPUT.T, above, writes)
            by_kernels.baddbmm_(by_products.transpose(1, 2), _gathered(_INPUT, rows, reads))
            by_tiles = _INPUT.T @ torch.bmm(by_products, kernels).view(36, -1)
            by_rows.index_add_(0, reads.flatten(), by_tiles.view(-1, rows.shape[1]))
        by_weight = (by_kernels.view(36, -1).T @ _KERNEL).view(*kernels.shape[1:], 3, 3)
        return _as_map(by_rows, context.shape), by_weight, above.sum(dim=0) if context.needs_input_grad[2] else None


def conv3x3(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """With a stride and a padding of 1. The result is channels-last."""
    return _Convolution.apply(features, weight, bias)
