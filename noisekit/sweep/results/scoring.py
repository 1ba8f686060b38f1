"""All that is worked out from a run's stored predictions and the clean test labels. None of it needs torch.

Each figure is worked out once, and kept beside the predictions.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial

import msgspec
import numpy as np

from noisekit import evaluate, identity
from noisekit.analysis import forecast
from noisekit.analysis.curve import RunScores
from noisekit.data.coco import CocoFile
from noisekit.data.detections import Detections, parse_results
from noisekit.datasets.dataset import Dataset
from noisekit.evaluate import Scores, bootstrap, voc
from noisekit.evaluate.scores import Kind, without_masks
from noisekit.noise import Noise
from noisekit.storage import documents
from noisekit.sweep.plan import Plan, Run, require_compatible
from noisekit.sweep.run_folder import RunFolder

Detect = Callable[[], Detections]  # called only if the store lacks the figure

STORED_FLOAT = "<f4"


class _Replicates(msgspec.Struct):
    tables: dict[Kind, bytes]  # little-endian float32, a row for each score


class _Voc(msgspec.Struct):
    by_iou: dict[str, float]


class Scorer:
    def __init__(self, dataset: Dataset, plan: Plan) -> None:
        self.dataset = dataset
        self.plan = plan
        self.detections = lru_cache(1)(self._detections)
        self._displacer = lru_cache(1)(lambda run: forecast.Displacer(self.test.labels, self.detections(run)))

    @cached_property
    def test(self) -> CocoFile:
        file = self.dataset.labels("test")
        return replace(file, labels=replace(file.labels, detection_cap=self.plan.detection_cap))

    @cached_property
    def _weights(self) -> bootstrap.Counts:
        """Copies of one picture are one piece of evidence, so they are drawn together."""
        groups = self.dataset.manifest.splits["test"].groups
        if groups:
            return bootstrap.draw_weights(max(groups) + 1)[groups]
        return bootstrap.draw_weights(len(self.test.labels.images))

    def _detections(self, run: Run) -> Detections:
        store = self.dataset.store
        folder = RunFolder(store, self.plan, run)
        key = folder.key(folder.predictions)
        return parse_results(documents.read_bytes(store, key), store.uri(key), self.test)

    def scores(self, run: Run, *, by_boxes: bool = False) -> Scores:
        """With `by_boxes`, the sizes of the test objects go by their boxes' areas."""
        name = "metrics-by-box-area" if by_boxes else "metrics"
        return self._scores(run, name, partial(self.detections, run), by_boxes=by_boxes)

    def result(self, run: Run) -> RunScores:
        scores = self.scores(run)
        replicates = self._replicates(run, "bootstrap", partial(self.detections, run))
        return RunScores(run.level, run.seed, scores, replicates)

    def voc_ap(self, run: Run) -> dict[str, float]:
        def work_out() -> _Voc:
            return _Voc(voc.voc_ap(self.test.labels, self.detections(run)))

        return self._kept(run, "voc", _Voc, work_out).by_iou

    def unaided(self, clean: Run, noises: Mapping[float, Noise], *, resampled: bool) -> dict[float, RunScores]:
        """The unaided forecast from a clean run, by level."""

        def score_displaced(noise: Noise) -> RunScores:
            name = f"forecast/{identity.forecast(noise, forecast.VERSION)}"
            detect = cache(lambda: self._displacer(clean).displaced(noise))
            replicates = self._replicates(clean, f"{name}-bootstrap", detect) if resampled else None
            return RunScores(noise.level, clean.seed, self._scores(clean, name, detect), replicates)

        return forecast.unaided_forecasts(noises, self.result(clean), score_displaced)

    def _scores(self, run: Run, name: str, detect: Detect, *, by_boxes: bool = False) -> Scores:
        def work_out() -> Scores:
            truth = self.test.labels.sized_by_boxes() if by_boxes else self.test.labels
            scores = evaluate.score(truth, detect())
            return scores if self.plan.recipe.learns_masks else without_masks(scores)

        return self._kept(run, name, Scores, work_out)

    def _replicates(self, run: Run, name: str, detect: Detect) -> dict[Kind, bootstrap.Table]:
        def work_out() -> _Replicates:
            tables = bootstrap.resample(self.test.labels, detect(), self._weights)
            return _Replicates({kind: table.astype(STORED_FLOAT).tobytes() for kind, table in tables.items()})

        stored = self._kept(run, name, _Replicates, work_out)
        return {
            kind: np.frombuffer(data, STORED_FLOAT).reshape(-1, bootstrap.REPLICATES)
            for kind, data in stored.tables.items()
        }

    def _kept[T](self, run: Run, name: str, shape: type[T], work_out: Callable[[], T]) -> T:
        def checked() -> T:
            require_compatible(self.plan, trains=False)
            return work_out()

        folder = RunFolder(self.dataset.store, self.plan, run)
        return folder.kept(folder.scores(name), shape, checked)
