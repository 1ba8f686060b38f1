"""RoIAlign for the CPU, as one weighted sum over rows of features."""

import torch
import torch.nn.functional as F
from mmcv import ops
from mmdet.models import FPN
from torch import Tensor

from noisekit.trainers.mmdet.fast.rows import as_rows


class RowFPN(FPN):
    """On the CPU its outputs are channels-last, since the heads read them by rows."""

    def forward(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        outputs = super().forward(inputs)
        return tuple(
            level.contiguous(memory_format=torch.channels_last) if level.is_cpu else level for level in outputs
        )


class RoIAlign(ops.RoIAlign):
    """Bilinear weights are separable and the same for every channel, so they are worked out once for each axis.

    The stock CPU kernel works them out again for each channel of each sample.
    """

    def forward(self, features: Tensor, rois: Tensor) -> Tensor:
        if not (features.is_cpu and len(rois) and self.aligned and self.pool_mode == "avg" and not self.sampling_ratio):
            return super().forward(features, rois)
        _, channels, height, width = features.shape
        left, top, right, bottom = (rois[:, 1:] * self.spatial_scale - 0.5).T
        rows, row_weights = _taps(top, bottom, self.output_size[0], height)
        columns, column_weights = _taps(left, right, self.output_size[1], width)
        rows = (rows + rois[:, 0, None, None].int() * height) * width
        # (RoI, bin row, bin column, tap row, tap column)
        cells = rows[:, :, None, :, None] + columns[:, None, :, None, :]
        weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]
        used = weights.flatten().nonzero().squeeze(1)
        starts = torch.searchsorted(used, torch.arange(0, weights.numel(), weights[0, 0, 0].numel()), out_int32=True)
        pooled = F.embedding_bag(
            cells.flatten()[used], as_rows(features), starts, mode="sum", per_sample_weights=weights.flatten()[used]
        )
        return pooled.view(len(rois), *self.output_size, channels).permute(0, 3, 1, 2)


def _taps(start: Tensor, end: Tensor, bins: int, cells: int) -> tuple[Tensor, Tensor]:
    """Along one axis, (RoI, bin, tap): the cells that each bin reads, and their weights."""
    size = ((end - start) / bins)[:, None, None]
    samples = size.ceil()
    most = max(1, int(samples.max()))
    number = torch.arange(most)
    at = start[:, None, None] + torch.arange(bins)[:, None] * size + (number + 0.5) * size / samples.clamp(min=1)
    share = ((number < samples) & (at >= -1) & (at <= cells)) / samples.clamp(min=1)
    at = at.clamp(0, cells - 1)
    read = at[..., :1].floor() + torch.arange(most + 1)
    weights = ((1 - (at[..., None] - read[..., None, :]).abs()).clamp(min=0) * share[..., None]).sum(dim=2)
    return read.clamp(max=cells - 1).int(), weights
