"""Runs on this machine, each in a process of its own: spread over the GPUs, or else sharing the cores."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

import msgspec

from noisekit import limits
from noisekit.datasets.dataset import Dataset
from noisekit.errors import NoisekitError
from noisekit.progress import Progress
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.run.execute import MAX_STALLS
from noisekit.sweep.run.worker import Ended, Settings, Update
from noisekit.sweep.run_folder import Failure, RunFolder, State
from noisekit.temporary import scratch_folder

RETRY_SECONDS = 2
CHECK_SECONDS = 3
MEMORY_SHARE = 0.8  # that the runs may take together
_EVENTS = msgspec.json.Decoder(Update | Ended)


class Slot(NamedTuple):
    threads: int
    gpu: str | None = None

    @property
    def environment(self) -> dict[str, str]:
        """For the process that works in it."""
        variables = os.environ | dict.fromkeys(limits.THREAD_VARIABLES, str(self.threads))
        return variables | {"CUDA_VISIBLE_DEVICES": self.gpu} if self.gpu else variables


def slots(plan: Plan, gpus: list[str], jobs: int | None) -> list[Slot]:
    """Threads follow from the whole plan, not from what is left of it, since their number moves the last digits."""
    cores = limits.cores()
    asked = limits.asked_threads()
    count = jobs or len(gpus)
    if not count:
        count = min(max(1, cores // (asked or 1)), _fitting_in_memory(plan))
    count = min(count, len(plan.runs))
    return spread(count, asked or max(1, cores // count), gpus)


def spread(count: int, threads: int, gpus: list[str]) -> list[Slot]:
    return [Slot(threads, gpus[index % len(gpus)] if gpus else None) for index in range(count)]


def _fitting_in_memory(plan: Plan) -> int:
    return max(1, int(MEMORY_SHARE * limits.memory_bytes() / plan.recipe.memory_bytes))


class _Worker:
    def __init__(self, arguments: list[str], slot: Slot) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "noisekit.sweep.run.worker", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=slot.environment,
            bufsize=0,
        )

    def do(self, run: Run, progress: Progress) -> Failure | None:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError, ValueError):  # it has died, or has been dismissed
            self.process.stdin.write(f"{run.digest}\n".encode())
        for line in self.process.stdout:
            event = _EVENTS.decode(line)
            if isinstance(event, Ended):
                return event.failure
            progress.update(event.phase, event.done, event.total, run.label)
        status = self.process.wait()
        cause = " Memory may have run out: try fewer runs at once (--jobs)." if status == -signal.SIGKILL else ""
        return Failure(f"Its process ended with status {status}.{cause}", NoisekitError.exit_status)

    def dismiss(self) -> None:
        """It saves its place, if it is training, and exits."""
        assert self.process.stdin
        self.process.stdin.close()


class _Pool:
    """A thread for each slot takes runs from one queue, and hands them to its worker."""

    def __init__(self, store: Store, plan: Plan, runs: list[Run], settings: Settings, progress: Progress) -> None:
        self.store = store
        self.plan = plan
        self.settings = settings
        self.progress = progress
        self.waiting: queue.SimpleQueue[Run] = queue.SimpleQueue()
        for run in runs:
            self.waiting.put(run)
        self.workers: dict[int, _Worker] = {}  # by slot
        self.failures: dict[Run, Failure] = {}
        self.stopping = threading.Event()
        self.refiner_ended = threading.Event()
        if all(run.arm != "refiner" for run in runs):
            self.refiner_ended.set()

    def serve(self, number: int, slot: Slot, scratch: str) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})  # inherited, until a worker can handle it
        needs_gpu = self.settings.needs_gpu or slot.gpu is not None
        settings = json.dumps(self.settings._replace(needs_gpu=needs_gpu)._asdict())
        arguments = [self.store.uri(), self.plan.key, scratch, str(slot.threads), settings]

        def attempt(run: Run) -> Failure | None:
            if number not in self.workers:
                self.workers[number] = _Worker(arguments, slot)
            if self.stopping.is_set():
                return None
            failure = self.workers[number].do(run, self.progress)
            if failure and failure.may_pass:  # a CUDA error spoils a process for good
                self._retire(number)
            return failure

        try:
            with suppress(queue.Empty):
                while not self.stopping.is_set():
                    self._finish(self.waiting.get_nowait(), attempt)
        finally:
            self._retire(number)

    def _finish(self, run: Run, attempt: Callable[[Run], Failure | None]) -> None:
        """As on a cluster, a failure that may pass is tried again until several attempts in a row get no further."""
        if run.arm == "refined":
            self.refiner_ended.wait()
        stalls = 0
        while True:
            before = self._state(run)
            failure = attempt(run)
            if not (failure and failure.may_pass):
                break
            after = self._state(run)
            has_progressed = before is not None and after is not None and after != before
            stalls = 0 if has_progressed else stalls + 1
            if stalls == MAX_STALLS or self.stopping.wait(RETRY_SECONDS):
                break
            self.progress.note(f"{run.label}: trying again after: {failure.reason}")
        if run.arm == "refiner":
            self.refiner_ended.set()
        if self.stopping.is_set():
            return
        if failure:
            self.failures[run] = failure
        self.progress.end(run.label)
        self.progress.note(f"{run.label}: {'failed' if failure else 'done'}")

    def _state(self, run: Run) -> State | None:
        try:
            return RunFolder(self.store, self.plan, run).state()
        except NoisekitError:  # the store may be what fails
            return None

    def _retire(self, number: int) -> None:
        if worker := self.workers.get(number):
            worker.dismiss()
            worker.process.wait()
            del self.workers[number]

    def stop(self) -> None:
        self.stopping.set()
        self.refiner_ended.set()
        for worker in list(self.workers.values()):
            worker.dismiss()

    def kill(self) -> None:
        for worker in list(self.workers.values()):
            worker.process.kill()


def run_all(
    store: Store,
    plan: Plan,
    runs: list[Run],
    places: list[Slot],
    settings: Settings,
    progress: Progress,
    check: Callable[[], None] = lambda: None,
) -> dict[Run, Failure]:
    """Execute runs, and return the failures. One failure does not stop the others. A refiner comes first.

    Ctrl-C lets each run save a checkpoint; a second Ctrl-C does not wait for that. `check` is called now and then,
    and whatever it raises acts as Ctrl-C does.
    """
    pool = _Pool(store, plan, runs, settings, progress)
    with scratch_folder() as scratch, ThreadPoolExecutor(len(places)) as threads:
        if store.path("") is None:  # fetch the images once, for all the runs
            dataset = Dataset.open(store, plan.dataset)
            dataset.stage(list(dataset.manifest.splits), scratch)
        serving = []
        try:
            serving = [threads.submit(pool.serve, number, slot, str(scratch)) for number, slot in enumerate(places)]
            while True:
                ended, busy = wait(serving, CHECK_SECONDS, FIRST_EXCEPTION)
                for thread in ended:
                    thread.result()
                if not busy:
                    break
                check()
        except BaseException:
            try:
                pool.stop()
                wait(serving)
            finally:
                pool.kill()
            raise
    return pool.failures
