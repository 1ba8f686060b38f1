"""A batch that does not fit on the GPU."""

from collections.abc import Callable
from contextlib import suppress

import torch

from noisekit.errors import GpuMemoryError


def with_room[Result](work: Callable[[], Result]) -> Result:
    """Do `work`, which must be safe to repeat. If the GPU is too small, its activations wait in the host's memory.

    That is slow, but gives the same gradients; a BatchNorm that learns its statistics counts the batch twice. Without
    it, each attempt at a run would end at the same crowded batch.
    """
    with suppress(torch.OutOfMemoryError):
        return work()
    torch.cuda.empty_cache()
    try:
        with torch.autograd.graph.save_on_cpu():
            return work()
    except torch.OutOfMemoryError as error:
        cause = str(error).partition(". ")[0]
    raise GpuMemoryError(
        f"The GPU has too little free memory ({cause}). Put fewer runs on it, take a larger one, or lower the recipe's "
        "batch size or image size."
    )
