"""A process of the local pool. It takes runs' digests on stdin, and answers with JSON events on stdout.

It stays for further runs, because importing torch and MMDetection takes seconds.
"""

import json
import os
import queue
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from noisekit.errors import NoisekitError, StoppedError
from noisekit.progress import Phase, Progress
from noisekit.storage.store import open_store
from noisekit.sweep.plan import load_plan
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.execute import execute
from noisekit.sweep.run_folder import Failure, RunFolder


class Settings(NamedTuple):
    """The parts of a `Context` that all of a pool's workers share."""

    checkpoint_seconds: float | None
    job: str | None = None
    retries: int = 0
    needs_gpu: bool = False
    how_lost: str | None = None


class Update(msgspec.Struct, tag=True):
    phase: Phase
    done: int
    total: int


class Ended(msgspec.Struct, tag=True):
    failure: Failure | None = None


class _Channel(Progress):
    """The way back to the pool. It takes over stdout, so that whatever a library prints cannot reach it."""

    def __init__(self) -> None:
        self.descriptor = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(self, event: Update | Ended) -> None:
        with suppress(BrokenPipeError):
            os.write(self.descriptor, msgspec.json.encode(event) + b"\n")

    def update(self, phase: Phase, done: int, total: int, run: str | None = None) -> None:
        self.send(Update(phase, done, total))


def main(store_uri: str, plan_key: str, scratch: str, threads: str, settings: str) -> None:
    channel = _Channel()
    context = Context(scratch=Path(scratch), threads=int(threads), progress=channel, **json.loads(settings))
    context.stop.listen()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})  # the pool blocks it until there is a handler
    digests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_take_orders, args=[digests], daemon=True).start()
    store = open_store(store_uri)
    plan = load_plan(store, plan_key)
    while True:
        try:
            execute(RunFolder(store, plan, plan.find(digests.get())), context)
            channel.send(Ended())
        except StoppedError:
            raise
        except Exception as error:
            if not isinstance(error, NoisekitError):
                traceback.print_exc()
            channel.send(Ended(Failure.of(error)))


def _take_orders(digests: queue.SimpleQueue[str]) -> None:
    """Stdin closes when the pool has no more work, and also when it dies. Either way this process stops."""
    with os.fdopen(os.dup(0), "rb", buffering=0) as orders:
        for line in orders:
            digests.put(line.decode().strip())
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    with suppress(StoppedError):
        main(*sys.argv[1:])
    os._exit(0)  # tearing torch down takes a second and gains nothing
