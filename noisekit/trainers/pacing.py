"""Timing a few steps of a training."""

import time
from statistics import fmean, median

import torch

from noisekit.trainers.contract import Pace
from noisekit.trainers.device import gpu_count
from noisekit.trainers.loop import Training

CPU_SECONDS = 10
GPU_SECONDS = 30  # since each new shape of batch is slow the first times
LEAST_STEPS = 4
OUTLIER = 2  # times the median step. A slower one is taken to be paid only while training starts.


def pace_of(training: Training, began_at: float) -> Pace:
    """`began_at` is when the training began to be built. The caller adds what only it can time."""
    deadline = time.perf_counter() + (GPU_SECONDS if gpu_count() else CPU_SECONDS)
    seconds: list[float] = []
    while len(seconds) < training.steps and (len(seconds) < LEAST_STEPS or time.perf_counter() < deadline):
        started = time.perf_counter()
        training.step()
        seconds.append(time.perf_counter() - started)
    warm = seconds[len(seconds) // 2 :]
    most = OUTLIER * median(warm)
    step_seconds = fmean(each for each in warm if each <= most)

    ended_at = time.perf_counter()
    checkpoint = training.to_checkpoint()
    return Pace(
        start_seconds=max(0, ended_at - began_at - len(seconds) * step_seconds),
        step_seconds=step_seconds,
        checkpoint_seconds=time.perf_counter() - ended_at,
        checkpoint_bytes=len(checkpoint),
        model_bytes=sum(tensor.nbytes for tensor in training.network.state_dict().values()),
    )


def gpu_use() -> tuple[int, bool]:
    """The most bytes that this process has held on its GPU, and whether it has ever found that full."""
    if not gpu_count():
        return 0, False
    return torch.cuda.max_memory_reserved(), torch.cuda.memory_stats().get("num_ooms", 0) > 0
