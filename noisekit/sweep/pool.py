"""Runs on this machine: one at a time on each GPU, or else several that share the cores."""

import math
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from noisekit.store import Store
from noisekit.sweep.datasets import Dataset
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.runs import Failure
from noisekit.sweep.worker import Event

Observer = Callable[[Run, Event], None]


class Slot(NamedTuple):
    threads: int
    gpu: str | None = None


def slots(plan: Plan, gpus: list[str], jobs: int | None) -> list[Slot]:
    """Threads follow from the whole plan, not from what is left of it, since their number moves the last digits."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    count = min(jobs or len(gpus) or min(cores, _fitting_in_memory(plan)), len(plan.runs))
    return [Slot(max(1, cores // count), gpus[index % len(gpus)] if gpus else None) for index in range(count)]


def _fitting_in_memory(plan: Plan) -> int:
    need = 1.5e9 + 3000 * plan.recipe.batch_size * math.prod(plan.recipe.image_size or (1333, 800))  # bytes, in fp32
    return max(1, int(0.8 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / need))


class _Worker:
    def __init__(self, arguments: list[str], slot: Slot) -> None:
        environment = os.environ | {"OMP_NUM_THREADS": str(slot.threads), "CUDA_VISIBLE_DEVICES": slot.gpu or ""}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "noisekit.sweep.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            bufsize=0,
        )

    def do(self, run: Run, observe: Observer) -> Event:
        """Returns the run's last event."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError, ValueError):  # it has died, or has been dismissed
            self.process.stdin.write(f"{run.digest}\n".encode())
        for line in self.process.stdout:
            event = msgspec.json.decode(line, type=Event)
            if event.phase in ("done", "failed"):
                return event
            observe(run, event)
        status = self.process.wait()
        cause = " Memory may have run out: try fewer --jobs." if status == -signal.SIGKILL else ""
        return Event("failed", failure=Failure(f"Its process ended with status {status}.{cause}", 1))

    def dismiss(self) -> None:
        """It saves its place, if it is training, and exits."""
        assert self.process.stdin
        self.process.stdin.close()


def run_all(
    store: Store, plan: Plan, runs: list[Run], places: list[Slot], checkpoint_seconds: float, observe: Observer
) -> dict[Run, Failure]:
    """Execute runs, and return the failures. One failure does not stop the others. A refiner comes first.

    Ctrl-C lets each run save a checkpoint; a second Ctrl-C does not wait for that.
    """
    waiting: queue.SimpleQueue[Run] = queue.SimpleQueue()
    for run in runs:
        waiting.put(run)
    workers: list[_Worker] = []
    failures: dict[Run, Failure] = {}
    stopping, prepared = False, threading.Event()
    if all(run.arm != "refiner" for run in runs):
        prepared.set()

    def serve(slot: Slot, scratch: str) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # inherited, until a worker can handle it
        arguments = [store.uri(), plan.key, scratch, str(slot.threads), str(checkpoint_seconds)]
        worker = None
        with suppress(queue.Empty):
            while not stopping:
                run = waiting.get_nowait()
                if run.arm == "refined":
                    prepared.wait()
                if worker is None or worker.process.poll() is not None:
                    workers.append(worker := _Worker(arguments, slot))
                if stopping:
                    break
                event = worker.do(run, observe)
                if run.arm == "refiner":
                    prepared.set()
                if not stopping:
                    observe(run, event)
                    if event.failure:
                        failures[run] = event.failure
                if event.failure and event.failure.exit_status == 1:  # a CUDA error spoils a process for good
                    worker.dismiss()
                    worker.process.wait()
        if worker:
            worker.dismiss()
            worker.process.wait()

    with tempfile.TemporaryDirectory(prefix="noisekit-") as scratch, ThreadPoolExecutor(len(places)) as threads:
        if store.path("") is None:  # fetch the images once, for all the runs
            dataset = Dataset.open(store, plan.dataset)
            dataset.stage(list(dataset.manifest.splits), Path(scratch))
        serving = []
        try:
            serving = [threads.submit(serve, slot, scratch) for slot in places]
            for thread in as_completed(serving):
                thread.result()
        except BaseException:
            stopping = True
            prepared.set()
            try:
                for worker in workers:
                    worker.dismiss()
                wait(serving)
            finally:
                for worker in workers:
                    worker.process.kill()
            raise
    return failures
