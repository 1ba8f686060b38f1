"""`noisekit forecast`, the bootstrap and `noisekit audit`, on 5,000 images. CPU time."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, at_most, python
from noisekit.data.coco import read_coco
from noisekit.data.detections import read_results
from noisekit.evaluate import bootstrap


def run(folder: Path) -> Iterator[Row]:
    labels, results, noised = (folder / f"{name}.json" for name in ("labels", "results", "noised"))
    python("-m", "benchmarks.corpus", labels, 36_500, results)
    for name in ("uniform", "radial"):
        levels = ",".join(map(str, range(1, 11)))
        used = python(
            "-m", "noisekit", "forecast", labels, results, "--noise", name, "--levels", levels, "--out", folder
        )
        yield at_most(f"forecast, {name}, ten levels, 109,500 masks", used.cpu, 300, " s", 1)

    python("-m", "noisekit", "noise", labels, noised, "--noise", "radial", "--level", 2)
    used = python("-m", "noisekit", "audit", labels, noised, "--out", folder)
    yield Row("audit, 36,500 objects with masks", f"{used.cpu:8.1f} s")

    found = read_results(results, truth := read_coco(labels))
    started = time.process_time()
    bootstrap.resample(truth.labels, found, bootstrap.draw_weights(len(truth.labels.images)))
    yield at_most("1,000 bootstrap replicates, boxes and masks", time.process_time() - started, 15, " s", 1)
