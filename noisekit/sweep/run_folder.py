"""One run's folder in the store.

An attempt writes only in its own folder, and commits by creating `done.json` if that is absent. The first
commit wins and readers verify, so there are no locks.
"""

import re
import secrets
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

import msgspec

from noisekit.errors import BadDeviceError, DivergedError, IncompleteError, InputError, NoisekitError, describe
from noisekit.files import sha256
from noisekit.storage import documents, presence
from noisekit.storage.store import THREADS, MissingKeyError, Store
from noisekit.sweep.plan import Plan, Run

_CHECKPOINT = re.compile(r"attempt-[^/]+/checkpoint-(?P<step>\d+)-(?P<hash>[0-9a-f]{16})\.safetensors")

WEIGHTS = "weights.safetensors"
PULSE = "pulse.json"

Needs = Literal["train", "resume", "predict", "score", "nothing"]


class State(NamedTuple):
    """What a run still needs: `predict` takes its weights to new test images, `score` only the evaluator."""

    needs: Needs
    step: int = 0

    @property
    def needs_training(self) -> bool:
        return self.needs in ("train", "resume")

    @property
    def needs_device(self) -> bool:
        return self.needs_training or self.needs == "predict"


class Record(msgspec.Struct):
    """How a training went, and on what."""

    finished: str
    device: str
    threads: int
    versions: dict[str, str]
    resumed_from: int
    train_seconds: float
    losses: list[dict[str, float]]
    scores: list[dict[str, Any]]
    tf32: bool | None = None  # whether convolutions in fp32 took its shorter mantissa. 0.1.0 did not say.


class Timing(msgspec.Struct):
    """Of the attempt that finished the training, from its start to its last prediction."""

    seconds: float
    in_steps: float


class Pulse(msgspec.Struct):
    """How far an attempt has come."""

    step: int = 0
    loss: float | None = None
    step_seconds: float | None = None  # with its share of the scoring along the way


class _Done(msgspec.Struct):
    attempt: str
    files: dict[str, str]  # name: SHA-256


@dataclass(frozen=True)
class Failure:
    reason: str
    exit_status: int
    of_machine: bool = False

    @property
    def may_pass(self) -> bool:
        return self.exit_status == NoisekitError.exit_status

    def as_error(self) -> NoisekitError:
        """For the process that started the one that failed."""
        kinds = {error.exit_status: error for error in (InputError, DivergedError, IncompleteError)}
        return kinds.get(self.exit_status, NoisekitError)(self.reason)

    @classmethod
    def of(cls, error: Exception) -> Failure:
        exit_status = error.exit_status if isinstance(error, NoisekitError) else NoisekitError.exit_status
        return cls(describe(error), exit_status, isinstance(error, BadDeviceError))


class _Checkpoint(NamedTuple):
    step: int
    hash_start: str
    name: str


class _Start(msgspec.Struct):
    job: str
    needs: str
    step: int
    retry: int | None = None  # which of the job's tries it was part of


def new_attempt() -> str:
    return f"attempt-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class RunFolder:
    store: Store
    plan: Plan
    run: Run

    def key(self, name: str = "") -> str:
        return f"runs/{self.run.digest}/{name}".rstrip("/")

    @property
    def predictions(self) -> str:
        return f"predictions/{self.plan.test_pixels}.json"

    def scores(self, name: str = "metrics") -> str:
        return f"scores/{self.plan.test_labels}/{name}.json"

    def names(self) -> list[str]:
        return sorted(self.store.list(self.key()))

    def state(self) -> State:
        return self.state_from(self.names())

    def state_from(self, names: Collection[str]) -> State:
        if "done.json" not in names:
            checkpoints = _checkpoints(names)
            return State("resume", checkpoints[0].step) if checkpoints else State("train")
        if self.run.arm == "refiner" or self.scores() in names:
            return State("nothing")
        return State("score" if self.predictions in names else "predict")

    def latest_checkpoint(self) -> tuple[int, bytes | None]:
        """The furthest checkpoint of any attempt that is whole, and its step."""
        for checkpoint in _checkpoints(self.names()):
            try:
                data = self.store.get(self.key(checkpoint.name))
            except MissingKeyError:  # another attempt has since passed it, or has finished
                continue
            if sha256(data).startswith(checkpoint.hash_start):
                return checkpoint.step, data
        return 0, None

    def save_checkpoint(self, attempt: str, step: int, data: bytes, previous_step: int) -> None:
        """Keep this checkpoint and the one before, which stands in if this one is damaged."""
        self.store.put(self.key(f"{attempt}/checkpoint-{step:09d}-{sha256(data)[:16]}.safetensors"), data)
        older = [checkpoint for checkpoint in _checkpoints(self.names()) if checkpoint.step < previous_step]
        self.store.delete(self.key(checkpoint.name) for checkpoint in older)

    def commit(self, attempt: str, files: dict[str, bytes]) -> bool:
        """Returns whether this attempt is the one that counts."""
        for name, data in files.items():
            self.store.put(self.key(f"{attempt}/{name}"), data)
        hashes = {name: sha256(data) for name, data in files.items()}
        self.store.create(self.key("done.json"), documents.encode(_Done(attempt, hashes)))
        return self._done().attempt == attempt

    def tidy(self) -> None:
        """After the commit, delete checkpoints and whatever other attempts left, but for the count of starts."""
        self.store.delete(map(self.key, self.leftovers(self.names())))
        self.store.tidy(self.key())

    def leftovers(self, names: Collection[str]) -> list[str]:
        """Those of a committed run's files that `tidy` deletes."""
        done = self._done()
        kept = {f"{done.attempt}/{name}" for name in (*done.files, PULSE)} | set(filter(_is_start, names))
        return [name for name in names if name.startswith("attempt-") and name not in kept]

    def _done(self) -> _Done:
        return documents.read(self.store, self.key("done.json"), _Done)

    def read(self, name: str) -> bytes:
        """A file of the committed attempt."""
        done = self._done()
        key = self.key(f"{done.attempt}/{name}")
        data = self.store.get(key) if self.store.exists(key) else None
        if data is None or sha256(data) != done.files[name]:
            raise InputError(f"{self.store.uri(key)} is damaged. Delete {self.store.uri(self.key())} to train anew.")
        return data

    def record(self) -> Record:
        return documents.decode(self.read("run.json"), Record, self.store.uri(self.key()))

    def kept[T](self, name: str, shape: type[T], work_out: Callable[[], Any]) -> T:
        """A document that is worked out once. Of several that race, the first is the one that everyone reads."""
        key = self.key(name)
        if not self.store.exists(key):
            self.store.create(key, documents.encode(work_out()))
        return documents.read(self.store, key, shape)

    def timing(self) -> Timing | None:
        key = self.key("timing.json")
        return documents.read(self.store, key, Timing) if self.store.exists(key) else None

    def pulse_key(self, attempt: str) -> str:
        return self.key(f"{attempt}/{PULSE}")

    def pulse(self) -> presence.Presence[Pulse] | None:
        """Of the latest attempt that has one."""
        names = [name for name in self.names() if name.endswith(f"/{PULSE}")]
        return presence.read(self.store, self.key(names[-1]), Pulse) if names else None

    def note_start(self, attempt: str, job: str, retry: int, state: State) -> int:
        """Returns how many earlier tries of this job started from the same state, and so made no progress.

        A try that shares its machine among several runs may make several attempts. They count once.
        """
        starts = [documents.read(self.store, self.key(name), _Start) for name in filter(_is_start, self.names())]
        stalled = {start.retry for start in starts if (start.job, start.needs, start.step) == (job, *state)}
        documents.write(self.store, self.key(f"{attempt}/start.json"), _Start(job, *state, retry))
        return len(stalled - {retry})

    def note_failure(self, attempt: str, failure: Failure) -> None:
        documents.write(self.store, self.key(f"{attempt}/failure.json"), failure)

    def failure(self) -> Failure | None:
        """Why the latest attempt failed, if it could say."""
        return self.failure_from(self.names())

    def failure_from(self, names: Collection[str]) -> Failure | None:
        of_attempts = sorted(name for name in names if name.startswith("attempt-"))
        if not of_attempts:
            return None
        latest, _, _ = of_attempts[-1].partition("/")
        name = f"{latest}/failure.json"
        return documents.read(self.store, self.key(name), Failure) if name in of_attempts else None


def _is_start(name: str) -> bool:
    return name.endswith("/start.json")


def _checkpoints(names: Iterable[str]) -> list[_Checkpoint]:
    """The furthest comes first."""
    matches = filter(None, map(_CHECKPOINT.fullmatch, names))
    checkpoints = [_Checkpoint(int(match["step"]), match["hash"], match.string) for match in matches]
    return sorted(checkpoints, reverse=True)


def states(store: Store, plan: Plan) -> dict[Run, State]:
    folders = [RunFolder(store, plan, run) for run in plan.runs]
    with ThreadPoolExecutor(THREADS) as pool:
        return dict(zip(plan.runs, pool.map(RunFolder.state, folders), strict=True))


def preparations(store: Store, plan: Plan, runs: Iterable[Run]) -> list[Run]:
    """The jobs that must be done before some runs can be."""
    if not plan.refining or not any(run.arm == "refined" for run in runs):
        return []
    job = plan.refining.job
    return [job] if RunFolder(store, plan, job).state().needs_device else []


def left_to_do(store: Store, plan: Plan) -> dict[Run, State]:
    """The jobs that need a device, in the order of the work."""
    waiting = {run: state for run, state in states(store, plan).items() if state.needs_device}
    return {job: RunFolder(store, plan, job).state() for job in preparations(store, plan, waiting)} | waiting
