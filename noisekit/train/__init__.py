"""Training and prediction with MMDetection.

This module, `recipes`, `architectures` and `backbones` load without torch, so that a sweep can be planned
and submitted from a machine that lacks it.
"""

from typing import Literal

VERSION = 1  # raise it when the same recipe and seed give other weights: it is part of every run's digest

Precision = Literal["fp32", "bf16"]
