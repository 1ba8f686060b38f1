"""One attempt at a training, of a detector or of a refiner: its checkpoints, and its commit."""

import importlib.metadata
import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from noisekit import __version__
from noisekit.storage import documents
from noisekit.sweep.run_folder import Record, RunFolder, new_attempt
from noisekit.trainers.contract import Control, Trained

RECORDED_PACKAGES = ("torch", "mmdet", "numpy", "shapely", "hotcoco")


@dataclass(frozen=True, kw_only=True)
class Context(Control):
    """Where and how a run executes. None of it is part of the run's digest."""

    scratch: Path = Path()
    threads: int | None = None
    job: str | None = None  # names whatever retries this run by itself, such as a workflow
    retries: int = 0  # by that job, so far
    how_lost: str | None = None  # how that job lost its previous try, if it did and can tell
    needs_gpu: bool = False  # it was given one, and must not train without it


@dataclass(frozen=True)
class Attempt:
    """It is also the trainer's `Checkpoints`."""

    folder: RunFolder
    context: Context
    name: str = field(default_factory=new_attempt)

    def latest(self) -> bytes | None:
        _, data = self.folder.latest_checkpoint()
        return data

    def save(self, step: int, data: bytes, previous_step: int) -> None:
        self.folder.save_checkpoint(self.name, step, data, previous_step)

    def commit(self, trained: Trained, files: dict[str, bytes]) -> bool:
        """Returns whether this attempt is the one that counts."""
        from noisekit.trainers.device import device_name, uses_tf32

        record = Record(
            finished=datetime.now(UTC).isoformat(timespec="seconds"),
            device=device_name(),
            threads=trained.history.threads,
            versions=_software(),
            resumed_from=trained.resumed_from,
            train_seconds=trained.history.seconds,
            losses=trained.history.losses,
            scores=trained.history.scores,
            tf32=uses_tf32(),
        )
        return self.folder.commit(self.name, files | {"run.json": documents.encode(record)})


def _software() -> dict[str, str]:
    packages = {name: importlib.metadata.version(name) for name in RECORDED_PACKAGES}
    return {"noisekit": __version__, "python": platform.python_version(), **packages}
