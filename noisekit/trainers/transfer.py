"""Copies to the device that do not make the host wait for it."""

from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def upload(values: Tensor | NDArray[Any], device: torch.device) -> Tensor:
    """A plain copy waits until the GPU has finished all that it was given. One from pinned memory joins its queue."""
    tensor = torch.as_tensor(values)
    if device.type == "cpu":
        return tensor
    if not tensor.is_pinned():
        tensor = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)
    return tensor.to(device, non_blocking=True)


@cache
def constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    return upload(torch.tensor(values, dtype=torch.float32), device)
