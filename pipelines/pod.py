"""What a step tells Argo: output files, and progress."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from noisekit import outputs
from noisekit.errors import describe
from noisekit.pipelines.names import PROGRESS_TOTAL
from noisekit.sweep.datasets import Dataset
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.runs import preparations

PREDICTING = 3  # hundredths of a pod's progress


class Outputs:
    """A file for each output, in a folder. Without a folder, nothing is written."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self._progress = folder, 0

    def write(self, name: str, value: str) -> None:
        self.write_all({name: value.encode()})

    def write_all(self, files: dict[str, bytes]) -> None:
        if self.folder:
            outputs.Outputs().write_folder(self.folder, files)

    def outcome(self, text: str) -> None:
        """One line for `noisekit status` and the UI. Braces are spaced, so that Argo never reads a name as a tag."""
        self.write("outcome", " ".join(text.replace("{{", "{ { ").split())[:600])

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.outcome(describe(error))
            raise

    def planned(self, plan: Plan, dataset: Dataset, runs: list[Run]) -> None:
        images = {
            member.sha256: member.length for split in dataset.manifest.splits.values() for member in split.members
        }
        self.write("plan", plan.key)
        self.write("prepare", json.dumps([job.label for job in preparations(dataset.store, plan, runs)]))
        self.write("runs", json.dumps([run.label for run in runs]))
        self.write("storage", f"{math.ceil(1.1 * sum(images.values()) / 2**20) + 512}Mi")

    def progress(self, phase: str, done: int, total: int) -> None:
        training = PROGRESS_TOTAL - PREDICTING
        share = {"train": training * done // total, "predict": training + PREDICTING * done // total}.get(phase, 0)
        if share > self._progress and (path := os.environ.get("ARGO_PROGRESS_FILE")):
            self._progress = share
            with Path(path).open("a") as file:
                file.write(f"{share}/{PROGRESS_TOTAL}\n")
