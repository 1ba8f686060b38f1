"""A document that says "this process is at work" for as long as it is, and that lapses if the process is killed."""

import math
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from noisekit.errors import NoisekitError
from noisekit.periodic import repeating
from noisekit.storage import documents
from noisekit.storage.store import MissingKeyError, Store
from noisekit.temporary import machine

MOST_SECONDS = 60  # between two writes
LASTING_SECONDS = 240  # allows for a few that are missed, and for clocks that differ
SAME_START = 2  # seconds


class Presence[State](msgspec.Struct):
    state: State
    machine: str
    pid: int
    started: float  # the process, so that a later one with its id is not taken for it
    expires: float

    @property
    def is_live(self) -> bool:
        if time.time() > self.expires:
            return False
        return self.machine != machine() or abs(_start_of(self.pid) - self.started) < SAME_START


def _start_of(pid: int) -> float:
    """In seconds from the machine's own start, which setting the clock does not move. Infinite if it has ended."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process.create_time() - psutil.boot_time()
    return math.inf


def write(store: Store, key: str, state: object, lasts: float) -> None:
    """One that `lasts` no time is a last word."""
    pid = os.getpid()
    expires = time.time() + lasts if lasts else 0
    documents.write(store, key, Presence(state, machine(), pid, _start_of(pid), expires))


def read[State](store: Store, key: str, shape: type[State]) -> Presence[State] | None:
    try:
        return documents.read(store, key, Presence[shape])  # type: ignore[valid-type]
    except MissingKeyError:
        return None


def is_live(store: Store, key: str) -> bool:
    found = read(store, key, dict)
    return found is not None and found.is_live


def living[State](store: Store, folder: str, shape: type[State]) -> dict[str, State]:
    """The states of those in a folder that are at work, by their keys."""
    found = {key: read(store, key, shape) for key in documents.keys_in(store, folder)}
    return {key: presence.state for key, presence in found.items() if presence and presence.is_live}


def new_key(folder: str) -> str:
    return f"{folder}/{secrets.token_hex(8)}.json"


@contextmanager
def present(store: Store, key: str, state: Callable[[], object]) -> Iterator[Callable[[], None]]:
    """The document is written before the work starts, and deleted after it. Yields a way to write it at once."""

    def renew() -> None:
        write(store, key, state(), LASTING_SECONDS)

    renew()
    try:
        with repeating(renew, MOST_SECONDS):
            yield renew
    finally:
        with suppress(NoisekitError):
            store.delete([key])
