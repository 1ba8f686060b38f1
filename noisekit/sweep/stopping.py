"""Ending a run on SIGTERM or Ctrl-C without losing its work."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

from noisekit.errors import StoppedError


class Stop:
    """A request to stop. It takes effect at once, except inside `deferred`, where it waits for `check`."""

    def __init__(self) -> None:
        self._requested = False
        self._deferring = False

    def listen(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.request())

    def request(self) -> None:
        first, self._requested = not self._requested, True
        if first and not self._deferring:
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
