"""A process of the local pool. It takes runs' digests on stdin, and answers with JSON events on stdout.

It stays for further runs, because importing torch and MMDetection takes seconds.
"""

import os
import queue
import signal
import sys
import threading
import traceback
from contextlib import suppress
from pathlib import Path

import msgspec

from noisekit.errors import NoisekitError, StoppedError
from noisekit.store import open_store
from noisekit.sweep.attempt import Context
from noisekit.sweep.execute import execute
from noisekit.sweep.plan import load_plan
from noisekit.sweep.runs import Failure, RunFolder
from noisekit.sweep.stopping import Stop


class Event(msgspec.Struct):
    """`phase` is "refine", "train" or "predict" while a run goes on, and then "done" or "failed".

    The pool adds "retrying", for a failure that may pass.
    """

    phase: str
    done: int = 0
    total: int = 0
    failure: Failure | None = None


def main(store_uri: str, plan_key: str, scratch: str, threads: str, checkpoint_seconds: str) -> None:
    channel = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # whatever a library prints must not reach the channel

    def send(phase: str, done: int = 0, total: int = 0, failure: Failure | None = None) -> None:
        with suppress(BrokenPipeError):
            os.write(channel, msgspec.json.encode(Event(phase, done, total, failure)) + b"\n")

    context = Context(Path(scratch), int(threads), float(checkpoint_seconds), send, Stop())
    context.stop.listen()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})  # the pool blocks it until there is a handler
    digests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_take_orders, args=[digests], daemon=True).start()
    store = open_store(store_uri)
    plan = load_plan(store, plan_key)
    while True:
        try:
            execute(RunFolder(store, plan, plan.find(digests.get())), context)
            send("done")
        except StoppedError:
            raise
        except Exception as error:
            if not isinstance(error, NoisekitError):
                traceback.print_exc()
            send("failed", failure=Failure.of(error))


def _take_orders(digests: "queue.SimpleQueue[str]") -> None:
    """Stdin closes when the pool has no more work, and also when it dies. Either way this process stops."""
    with os.fdopen(os.dup(0), "rb", buffering=0) as orders:
        for line in orders:
            digests.put(line.decode().strip())
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    with suppress(StoppedError):
        main(*sys.argv[1:])
    os._exit(0)  # tearing torch down takes a second and gains nothing
