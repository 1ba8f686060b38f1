"""Randomness that depends only on a seed and on what it is for."""

import random

import numpy as np
import torch

from noisekit.files import digest


def seed_for(*purpose: int | str) -> int:
    return int(digest(purpose)[:8], 16)


def reseed(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    # `torch.manual_seed` takes half a millisecond over the kinds of device that are not there.
    for generator in (torch.default_generator, *torch.cuda.default_generators):
        generator.manual_seed(seed)
