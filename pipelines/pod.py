"""What a step tells Argo: output files, progress, and that it has started. It also keeps its log in the store."""

import json
import math
import os
from contextlib import AbstractContextManager
from pathlib import Path

from noisekit.datasets.dataset import Dataset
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
CAPTURED_LOG = Path("/var/run/argo/ctr/main/combined")  # Argo's executor stores all of it when a pod ends in order
LOG_SECONDS = 300  # at most, between two copies while it runs
LOG_BYTES = 2**16  # from its end


class Argo(Scheduler):
    """Writes a file for each output, in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reported = 0
        self.log_size = 0  # when it was last stored

    def attending(self, store: Store) -> AbstractContextManager[None]:
        if TERMINATION_LOG.is_file():
            TERMINATION_LOG.write_text(endings.STARTED)
        return repeating(lambda: self._store_log(store), LOG_SECONDS)

    def _store_log(self, store: Store) -> None:
        """For the case that the node vanishes."""
        key = os.environ.get(names.LOG_VARIABLE)
        log = CAPTURED_LOG.read_bytes() if CAPTURED_LOG.is_file() else b""
        if key and len(log) > self.log_size:
            store.put(key, log[-LOG_BYTES:])
            self.log_size = len(log)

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
