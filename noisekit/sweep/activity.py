"""Who is at work on a store, so that a local sweep can be seen and stopped, and pruning never meets planning.

Each of those two announces itself first and then looks for the other. So at least one sees the other, and gives way.
"""

import time
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec

from noisekit.errors import NoisekitError, StoppedError
from noisekit.storage import presence
from noisekit.storage.store import Store
from noisekit.sweep.origin import Origin

FOLDER = "activity"
PLANNING = f"{FOLDER}/planning"
PRUNING = f"{FOLDER}/pruning"
SWEEPS = f"{FOLDER}/sweeps"
STOPS = f"{FOLDER}/stops"
POLL_SECONDS = 1
STOP_SECONDS = 300  # for a sweep's runs to save their checkpoints


class LocalSweep(msgspec.Struct):
    """A `noisekit run` that is under way."""

    slug: str
    origin: Origin | None
    plan: str | None = None  # its key, once it is planned
    runs_at_once: int = 0


@contextmanager
def planning(store: Store) -> Iterator[None]:
    """For work that stores or reuses what no plan refers to yet."""
    with presence.present(store, presence.new_key(PLANNING), dict):
        while presence.living(store, PRUNING, dict):
            time.sleep(POLL_SECONDS)
        yield


@contextmanager
def pruning(store: Store) -> Iterator[None]:
    with presence.present(store, presence.new_key(PRUNING), dict):
        if presence.living(store, PLANNING, dict):
            raise NoisekitError(
                f"A sweep is being planned in {store.uri()}, and may need what nothing refers to yet. Nothing was "
                "deleted. Try again once its runs have started."
            )
        yield


class Running(NamedTuple):
    announce: Callable[[], None]  # what has changed in the sweep
    check: Callable[[], None]  # raises StoppedError once someone has asked it to stop


@contextmanager
def running(store: Store, sweep: LocalSweep) -> Iterator[Running]:
    key = presence.new_key(SWEEPS)

    def check() -> None:
        is_asked = False
        with suppress(NoisekitError):  # the runs decide whether an outage is the end
            is_asked = store.exists(_stop_key(key))
        if is_asked:
            raise StoppedError("Stopped by `noisekit stop`. The same command goes on from here.")

    with presence.present(store, key, lambda: sweep) as announce:
        yield Running(announce, check)


def local_sweeps(store: Store) -> dict[str, LocalSweep]:
    return presence.living(store, SWEEPS, LocalSweep)


def runs_at_once(store: Store, plan_key: str) -> int:
    """Of whatever runs a plan locally. It is 0 if nothing does."""
    return sum(sweep.runs_at_once for sweep in local_sweeps(store).values() if sweep.plan == plan_key)


def stop(store: Store, keys: Set[str]) -> None:
    """Ask some of `local_sweeps` to stop, and wait until they have."""
    for key in keys:
        store.put(_stop_key(key), b"")
    deadline = time.monotonic() + STOP_SECONDS
    while keys & local_sweeps(store).keys():
        if time.monotonic() > deadline:
            raise NoisekitError(f"The sweep has not stopped after {STOP_SECONDS} s. It will once it can.")
        time.sleep(POLL_SECONDS)
    store.delete(map(_stop_key, keys))


def _stop_key(sweep_key: str) -> str:
    return STOPS + sweep_key.removeprefix(SWEEPS)
