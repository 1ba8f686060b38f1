"""What a step tells Argo: output files, progress, and that it has started. It also keeps its log in the store."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path

from noisekit.datasets.dataset import Dataset
from noisekit.errors import NoisekitError, StoppedError
from noisekit.outputs import Outputs
from noisekit.periodic import repeating
from noisekit.pipelines import endings, names
from noisekit.pipelines.names import PROGRESS_TOTAL
from noisekit.progress import Phase
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.run.scheduler import Scheduler
from noisekit.sweep.run.together import grouped
from noisekit.sweep.run_folder import preparations

PREDICTING = 3  # hundredths of a pod's progress
MAX_OUTCOME = 600  # characters
SPARE_MIB = 1024  # of scratch space, beside the images: caches, outputs and logs
TERMINATION_LOG = Path("/dev/termination-log")
CAPTURED_LOG = Path("/var/run/argo/ctr/main/combined")  # by Argo's executor
LOG_SECONDS = 300  # at most, between two copies while it runs
LOG_BYTES = 2**16  # from its end


@contextmanager
def _keeping_log(store: Store) -> Iterator[None]:
    """Argo stores no log if the node vanishes, and only its first part if the pod is deleted."""
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{os.environ[names.UID_VARIABLE]}.log"
    stored_size = 0

    def keep(last_words: str = "") -> None:
        nonlocal stored_size
        log = CAPTURED_LOG.read_bytes() + last_words.encode(errors="replace")
        if len(log) > stored_size:
            store.put(f"{os.environ[names.LOG_VARIABLE]}/{name}", log[-LOG_BYTES:])
            stored_size = len(log)

    try:
        with repeating(keep, LOG_SECONDS):
            yield
    except StoppedError as error:
        with suppress(NoisekitError):
            keep(f"Error: {error}\n")
        raise


class Argo(Scheduler):
    """Writes a file for each output, in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reported = 0

    def attending(self, store: Store) -> AbstractContextManager[None]:
        if TERMINATION_LOG.is_file():
            TERMINATION_LOG.write_text(endings.STARTED)
        return _keeping_log(store) if CAPTURED_LOG.is_file() else nullcontext()

    def how_lost(self) -> str | None:
        return endings.shortage(os.environ.get(names.LAST_POD_VARIABLE, ""))

    def _write(self, values: dict[str, str]) -> None:
        Outputs().write_folder(self.folder, {name: value.encode() for name, value in values.items()})

    def outcome(self, text: str) -> None:
        """One line for `noisekit status` and the UI. Braces are spaced, so that Argo never reads a name as a tag."""
        line = " ".join(text.replace("{{", "{ { ").split())
        self._write({"outcome": line[:MAX_OUTCOME]})

    def planned(self, plan: Plan, dataset: Dataset, runs: list[Run], runs_per_gpu: int) -> None:
        self._write(
            {
                "plan": plan.key,
                "prepare": json.dumps([job.label for job in preparations(dataset.store, plan, runs)]),
                "runs": json.dumps(grouped(runs, runs_per_gpu)),
                "storage": f"{math.ceil(dataset.image_bytes() / 2**20) + SPARE_MIB}Mi",
            }
        )

    def scored(self, ap_by_kind: dict[str, str]) -> None:
        self._write({f"{kind}-ap": ap for kind, ap in ap_by_kind.items()})

    def reported_on(self, files: dict[str, bytes]) -> None:
        report = {f"report/{name.removeprefix('report/')}": data for name, data in files.items()}
        Outputs().write_folder(self.folder, report)

    def update(self, phase: Phase, done: int, total: int, run: str | None = None) -> None:
        training = PROGRESS_TOTAL - PREDICTING
        if run is not None:  # one of several in this pod; their total follows
            return
        if phase == "train":
            percent = training * done // total
        elif phase == "predict":
            percent = training + PREDICTING * done // total
        else:
            return
        path = os.environ.get("ARGO_PROGRESS_FILE")
        if path and percent > self.reported:
            self.reported = percent
            with Path(path).open("a") as file:
                file.write(f"{percent}/{PROGRESS_TOTAL}\n")
