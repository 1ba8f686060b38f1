"""`noisekit forecast`, the bootstrap and `noisekit audit`, on 5,000 images. CPU time."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, at_most, python
from noisekit.data.coco import read_coco
from noisekit.data.detections import read_results
from noisekit.evaluate import bootstrap

OBJECTS = 36_500  # in 5,000 images


def run(folder: Path) -> Iterator[Row]:
    labels = folder / "labels.json"
    results = folder / "results.json"
    noised = folder / "noised.json"
    python("-m", "benchmarks.corpus", labels, OBJECTS, results)
    levels = ",".join(map(str, range(1, 11)))
    for name in ("uniform", "radial"):
        used = python(
            "-m", "noisekit", "forecast", labels, results, "--noise", name, "--levels", levels, "--out", folder
        )
        yield at_most(f"forecast, {name}, ten levels, 109,500 masks", used.cpu, 300, " s", places=1)

    python("-m", "noisekit", "noise", labels, noised, "--noise", "radial", "--level", 2)
    used = python("-m", "noisekit", "audit", labels, noised, "--out", folder)
    yield Row("audit, 36,500 objects with masks", f"{used.cpu:8.1f} s")

    truth = read_coco(labels)
    detections = read_results(results, truth)
    started = time.process_time()
    bootstrap.resample(truth.labels, detections, bootstrap.draw_weights(len(truth.labels.images)))
    seconds = time.process_time() - started
    yield at_most("1,000 bootstrap replicates, boxes and masks", seconds, 15, " s", places=1)
