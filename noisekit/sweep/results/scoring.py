"""All that is worked out from a run's stored predictions and the clean test labels. None of it needs torch.

Each figure is worked out once, and kept beside the predictions.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import msgspec
import numpy as np

from noisekit import evaluate, identity
from noisekit.analysis import forecast
from noisekit.analysis.curve import RunScores
from noisekit.data.coco import CocoFile
from noisekit.data.detections import Detections, parse_results
from noisekit.datasets.dataset import Dataset
from noisekit.evaluate import Scores, bootstrap, voc
from noisekit.evaluate.scores import Kind
from noisekit.noise import Noise
from noisekit.storage import documents
from noisekit.sweep.plan import Plan, Run, require_compatible
from noisekit.sweep.run_folder import RunFolder


class _Replicates(msgspec.Struct):
    tables: dict[Kind, bytes]  # little-endian float32, a row for each score


class _Voc(msgspec.Struct):
    by_iou: dict[str, float]


class Scorer:
    def __init__(self, dataset: Dataset, plan: Plan) -> None:
        self.dataset, self.plan = dataset, plan
        self.detections = lru_cache(1)(self._detections)
        self._displacer = lru_cache(1)(lambda run: forecast.Displacer(self.test.labels, self.detections(run)))

    @cached_property
    def test(self) -> CocoFile:
        return self.dataset.labels("test")

    @cached_property
    def _weights(self) -> bootstrap.Counts:
        return bootstrap.draw_weights(len(self.test.labels.images))

    def _detections(self, run: Run) -> Detections:
        store = self.dataset.store
        key = (folder := RunFolder(store, self.plan, run)).key(folder.predictions)
        return parse_results(documents.read_bytes(store, key), store.uri(key), self.test)

    def _kept(self, run: Run, name: str, shape: Any, work_out: Callable[[], Any]) -> Any:
        def checked() -> Any:
            require_compatible(self.plan)
            return work_out()

        folder = RunFolder(self.dataset.store, self.plan, run)
        return folder.kept(folder.scores(name), shape, checked)

    def _scores(self, run: Run, name: str, found: Callable[[], Detections], by_boxes: bool = False) -> Scores:
        def work_out() -> Any:
            scores = evaluate.score(self.test.labels.sized_by_boxes() if by_boxes else self.test.labels, found())
            return scores if self.plan.recipe.learns_masks else scores | {"mask": None}

        return self._kept(run, name, Scores, work_out)

    def _replicates(self, run: Run, name: str, found: Callable[[], Detections]) -> dict[Kind, bootstrap.Table]:
        def work_out() -> _Replicates:
            tables = bootstrap.resample(self.test.labels, found(), self._weights)
            return _Replicates({kind: table.astype("<f4").tobytes() for kind, table in tables.items()})

        tables = self._kept(run, name, _Replicates, work_out).tables
        return {kind: np.frombuffer(data, "<f4").reshape(-1, bootstrap.REPLICATES) for kind, data in tables.items()}

    def scores(self, run: Run, *, by_boxes: bool = False) -> Scores:
        """With `by_boxes`, the sizes of the test objects go by their boxes' areas."""
        return self._scores(
            run, "metrics-by-box-area" if by_boxes else "metrics", lambda: self.detections(run), by_boxes
        )

    def result(self, run: Run) -> RunScores:
        return RunScores(
            run.level, run.seed, self.scores(run), self._replicates(run, "bootstrap", lambda: self.detections(run))
        )

    def voc_ap(self, run: Run) -> dict[str, float]:
        return self._kept(run, "voc", _Voc, lambda: _Voc(voc.voc_ap(self.test.labels, self.detections(run)))).by_iou

    def displaced(self, clean: Run, noise: Noise, *, resampled: bool) -> RunScores:
        """The unaided forecast from a clean run."""
        if noise.level == 0 or not noise.displaces:
            return self.result(clean)._replace(level=noise.level)
        name = f"forecast/{identity.forecast(noise, forecast.VERSION)}"
        found = lru_cache(1)(lambda: self._displacer(clean).displaced(noise))
        replicates = self._replicates(clean, f"{name}-bootstrap", found) if resampled else None
        return RunScores(noise.level, clean.seed, self._scores(clean, name, found), replicates)
