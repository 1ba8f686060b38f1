"""Ending a run on SIGTERM or Ctrl-C without losing its work."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from noisekit.errors import StoppedError


def terminations() -> list[signal.Signals]:
    """The signals by which a scheduler or a closed terminal ends a process. One that `nohup` turned off stays off."""
    numbers = [signal.Signals[name] for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    return [number for number in numbers if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN]


def interrupt_on_termination() -> None:
    """Have a termination act as Ctrl-C does, so that work is saved and temporary files are removed.

    Only the first one counts: make, `timeout` and Slurm may each pass the same request on, and a second Ctrl-C
    would mean not to wait for the checkpoints.
    """
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        if not interrupted:
            interrupted = True
            raise KeyboardInterrupt

    for number in terminations():
        signal.signal(number, interrupt)


class Stop:
    """A request to stop. It takes effect at once, except inside `deferred`, where it waits for `check`."""

    def __init__(self) -> None:
        self._requested = False
        self._deferring = False

    def listen(self) -> None:
        for number in (signal.SIGINT, *terminations()):
            signal.signal(number, lambda *_: self.request())

    def request(self) -> None:
        if self._requested:
            return
        self._requested = True
        if not self._deferring:
            self.check()

    def check(self) -> None:
        if self._requested:
            raise StoppedError("Stopped. The same command goes on from here.")

    @contextmanager
    def deferred(self) -> Iterator[None]:
        self.check()
        self._deferring = True
        try:
            yield
        finally:
            self._deferring = False
        self.check()
