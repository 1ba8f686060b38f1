"""The processes that feed a GPU.

Slurm, systemd and Argo signal every process of a job. A loader that died of that would take the trainer down before
it could save a checkpoint. So loaders heed only their own trainer, which ends them once it has saved.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

MAX_LOADERS = 8
STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def count_for(device: torch.device) -> int:
    """On a CPU they would only take cores from the model."""
    return min(MAX_LOADERS, torch.get_num_threads()) if device.type == "cuda" else 0


def batches(samples: Dataset[Any], order: Iterable[Any], collate: Callable[..., Any], loaders: int) -> Iterator[Any]:
    if not loaders:
        return iter(DataLoader(samples, batch_sampler=order, collate_fn=collate))
    loader = DataLoader(
        samples,
        batch_sampler=order,
        collate_fn=collate,
        num_workers=loaders,
        pin_memory=torch.accelerator.is_available(),
        worker_init_fn=_heed_only_the_trainer,
        multiprocessing_context=multiprocessing.get_context("fork"),
    )
    # A loader inherits the blocked signals, so there is no moment at which one could kill it.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        return iter(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _heed_only_the_trainer(loader: int) -> None:
    trainer = os.getppid()

    def wait() -> None:
        # One that outlived a killed trainer would hold its pipes open, and whatever waits for those would hang.
        while os.getppid() == trainer:
            received = signal.sigtimedwait(STOP_SIGNALS, 1)
            if received and received.si_pid == trainer:
                break
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()
