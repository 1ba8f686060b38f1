"""Something that is done now and then, beside the real work."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from noisekit.errors import NoisekitError

LEAST_SECONDS = 2
AGE_OVER_INTERVAL = 20  # the longer the work has gone on, the less a minute matters, and S3 charges for each write


@contextmanager
def repeating(chore: Callable[[], None], most_seconds: float) -> Iterator[None]:
    """A chore that fails is only tried again: the work itself will meet an outage, if that lasts."""
    started = time.monotonic()
    ended = threading.Event()

    def interval() -> float:
        return min(most_seconds, max(LEAST_SECONDS, (time.monotonic() - started) / AGE_OVER_INTERVAL))

    def repeat() -> None:
        while not ended.wait(interval()):
            with suppress(NoisekitError):
                chore()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
