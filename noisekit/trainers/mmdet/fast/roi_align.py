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
        has_usual_options = self.aligned and self.pool_mode == "avg" and not self.sampling_ratio
        if not (len(rois) and has_usual_options):
            return super().forward(features, rois)
        if not features.is_cpu:  # without the buffers and copies of mmcv's interface
            return torch.ops.torchvision.roi_align(features, rois, self.spatial_scale, *self.output_size, 0, True)
        _, channels, height, width = features.shape
        image = rois[:, 0, None, None].int()
        left, top, right, bottom = (rois[:, 1:] * self.spatial_scale - 0.5).T
        rows, row_weights = _taps(top, bottom, self.output_size[0], height)
        columns, column_weights = _taps(left, right, self.output_size[1], width)
        row_starts = (rows + image * height) * width
        # (RoI, bin row, bin column, tap row, tap column)
        cells = row_starts[:, :, None, :, None] + columns[:, None, :, None, :]
        weights = row_weights[:, :, None, :, None] * column_weights[:, None, :, None, :]

        # Each bin is one bag, of those of its taps that have any weight.
        used = weights.flatten().nonzero().squeeze(1)
        taps_a_bin = weights[0, 0, 0].numel()
        bag_starts = torch.searchsorted(used, torch.arange(0, weights.numel(), taps_a_bin), out_int32=True)
        pooled = F.embedding_bag(
            cells.flatten()[used], as_rows(features), bag_starts, mode="sum", per_sample_weights=weights.flatten()[used]
        )
        return pooled.view(len(rois), *self.output_size, channels).permute(0, 3, 1, 2)


def _taps(start: Tensor, end: Tensor, bins: int, cells: int) -> tuple[Tensor, Tensor]:
    """Along one axis, (RoI, bin, tap): the cells that each bin reads, and their weights."""
    bin_size = ((end - start) / bins)[:, None, None]
    samples = bin_size.ceil()  # in each of an RoI's bins
    divisor = samples.clamp(min=1)
    most_samples = max(1, int(samples.max()))
    sample = torch.arange(most_samples)

    # (RoI, bin, sample)
    bin_starts = start[:, None, None] + torch.arange(bins)[:, None] * bin_size
    positions = bin_starts + (sample + 0.5) * bin_size / divisor
    is_used = (sample < samples) & (positions >= -1) & (positions <= cells)
    shares = torch.where(is_used, 1 / divisor, 0)
    positions = positions.clamp(0, cells - 1)

    taps = positions[..., :1].floor() + torch.arange(most_samples + 1)
    distances = (positions[..., None] - taps[..., None, :]).abs()  # (RoI, bin, sample, tap)
    weights = ((1 - distances).clamp(min=0) * shares[..., None]).sum(dim=2)
    return taps.clamp(max=cells - 1).int(), weights
