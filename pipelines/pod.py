"""What a step tells Argo: output files, and progress."""

import json
import math
import os
from pathlib import Path

from noisekit.datasets.dataset import Dataset
from noisekit.outputs import Outputs
from noisekit.pipelines.names import PROGRESS_TOTAL
from noisekit.progress import Phase
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.run.scheduler import Scheduler
from noisekit.sweep.run.together import grouped
from noisekit.sweep.run_folder import preparations

PREDICTING = 3  # hundredths of a pod's progress
MAX_OUTCOME = 600  # characters
IMAGE_HEADROOM = 1.1  # a pod's scratch space over the size of its images
SPARE_MIB = 512  # on top of that


def _scratch_mib(dataset: Dataset) -> int:
    """An image that several splits share is on the disk once."""
    members = [member for split in dataset.manifest.splits.values() for member in split.members]
    lengths = {member.sha256: member.length for member in members}
    return math.ceil(IMAGE_HEADROOM * sum(lengths.values()) / 2**20) + SPARE_MIB


class Argo(Scheduler):
    """Writes a file for each output, in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.reported = 0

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
                "storage": f"{_scratch_mib(dataset)}Mi",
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
