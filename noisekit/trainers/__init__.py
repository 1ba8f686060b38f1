"""Turning labels into predictions. `contract` says what a trainer does, and `registry` lists those that there are.

Detectors and refiners share the loop, its checkpoints, the device and the seeds.
"""

from typing import Literal

Precision = Literal["fp32", "bf16"]
MOST_RUNS_TOGETHER = 8  # on a cluster's GPU
