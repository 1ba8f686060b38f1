"""3×3 convolution by Winograd's F(4×4, 3×3), which needs a quarter of the multiplications.

For fp32 on a CPU, where torch convolves directly. The transforms are those of Lavin and Gray (2016). Each is
one matrix product on tiles of rows, and the result is within about 1e-5 of the direct one.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

CHUNK = 2**22  # floats of transformed input at a time
TILE = 4  # the side of a tile of output
TILE_INPUTS = (TILE + 2) ** 2  # the positions that it reads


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


@lru_cache(16)
def _tiles(shape: torch.Size, margin: int) -> Tensor:
    """(position in a tile, tile): the row that it reads. Outside the map, that is one past the last."""
    batch, _, height, width = shape
    within = torch.arange(-margin, TILE + margin)[:, None]
    # (y in the tile, x in the tile, image, the tile's row, the tile's column)
    y = (within + torch.arange(0, height, TILE))[:, None, None, :, None]
    x = (within + torch.arange(0, width, TILE))[None, :, None, None, :]
    rows = (torch.arange(batch)[:, None, None] * height + y) * width + x
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return torch.where(inside, rows, batch * height * width).flatten(0, 1).flatten(1)


def _chunks(reads: Tensor, writes: Tensor, rows: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Some tiles at a time. With no tiles, there are no chunks."""
    size = max(1, CHUNK // (TILE_INPUTS * rows.shape[1]))
    for first in range(0, reads.shape[1], size):
        yield reads[:, first : first + size], writes[:, first : first + size]


def _as_map(rows: Tensor, shape: torch.Size) -> Tensor:
    return rows[:-1].view(shape[0], *shape[2:], -1).permute(0, 3, 1, 2)


def _as_rows(features: Tensor) -> Tensor:
    """With a last row of zeros, for the padding."""
    rows = features.new_empty(features[:, 0].numel() + 1, features.shape[1])
    rows[-1] = 0
    _as_map(rows, features.shape).copy_(features)
    return rows


def _transformed(transform: Tensor, rows: Tensor, tiles: Tensor) -> Tensor:
    """(TILE_INPUTS, tile, channel)"""
    gathered = rows.index_select(0, tiles.flatten()).view(len(tiles), -1)
    return (transform @ gathered).view(TILE_INPUTS, tiles.shape[1], -1)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        out_channels, in_channels = weight.shape[:2]
        kernels = (_KERNEL @ weight.reshape(-1, 9).T).view(TILE_INPUTS, out_channels, in_channels)
        rows = _as_rows(features)
        output = rows.new_empty(len(rows), out_channels)
        all_reads = _tiles(features.shape, margin=1)
        all_writes = _tiles(features.shape, margin=0)
        for reads, writes in _chunks(all_reads, all_writes, rows):
            products = torch.bmm(_transformed(_INPUT, rows, reads), kernels.transpose(1, 2))
            tiles = (_OUTPUT @ products.view(TILE_INPUTS, -1)).view(-1, out_channels)
            if bias is not None:
                tiles.add_(bias)
            output.index_copy_(0, writes.flatten(), tiles)
        context.save_for_backward(rows, kernels)
        context.shape = features.shape
        return _as_map(output, features.shape).detach()  # no longer a view, so that a ReLU may work in place

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        rows, kernels = context.saved_tensors
        grad_output = _as_rows(gradients[0])
        grad_rows = torch.zeros_like(rows)
        grad_kernels = torch.zeros_like(kernels)
        all_reads = _tiles(context.shape, margin=1)
        all_writes = _tiles(context.shape, margin=0)
        # Outside the RoIs and the sampled anchors, a fine map's gradient is zero, and its tiles can be passed over.
        live_rows = (grad_output.amax(dim=1) != 0) | (grad_output.amin(dim=1) != 0)
        live_tiles = live_rows[all_writes].any(dim=0)
        for reads, writes in _chunks(all_reads[:, live_tiles], all_writes[:, live_tiles], rows):
            grad_products = _transformed(_OUTPUT.T, grad_output, writes)
            grad_kernels.baddbmm_(grad_products.transpose(1, 2), _transformed(_INPUT, rows, reads))
            grad_tiles = _INPUT.T @ torch.bmm(grad_products, kernels).view(TILE_INPUTS, -1)
            grad_rows.index_add_(0, reads.flatten(), grad_tiles.view(-1, rows.shape[1]))
        grad_weight = (grad_kernels.view(TILE_INPUTS, -1).T @ _KERNEL).view(*kernels.shape[1:], 3, 3)
        _, _, bias_learns = context.needs_input_grad
        grad_bias = grad_output.sum(dim=0) if bias_learns else None
        return _as_map(grad_rows, context.shape), grad_weight, grad_bias


def conv3x3(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """With a stride and a padding of 1. The result is channels-last."""
    return _Convolution.apply(features, weight, bias)
