"""`noisekit noise` and `noisekit eval`: whole processes, in CPU time."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpus import real_file
from benchmarks.measure import Row, python, ratio

OBJECTS = 100_000
LEVEL = 5
SCORED_OBJECTS = 36_500  # in 5,000 images
HELP_SECONDS = 0.3


def run(folder: Path) -> Iterator[Row]:
    quickest = min(python("-m", "noisekit", "--help").wall for _ in range(5))
    yield Row("noisekit --help", f"{quickest:8.2f} s (at most {HELP_SECONDS})", quickest <= HELP_SECONDS)

    labels = folder / "labels.json"
    out = folder / "out.json"
    results = folder / "results.json"
    python("-m", "benchmarks.corpus", labels, OBJECTS)
    origin = "real" if real_file() else "generated"
    for name, floor in (("uniform", 5), ("radial", 6)):
        ours = python("-m", "noisekit", "noise", labels, out, "--noise", name, "--level", LEVEL)
        peer = python("-m", "benchmarks.peers", name, labels, out, LEVEL)
        yield ratio(f"noise, {name}, {OBJECTS:,} {origin} polygons", ours.cpu, peer.cpu, floor)

    python("-m", "benchmarks.corpus", labels, SCORED_OBJECTS, results)
    ours = python("-m", "noisekit", "eval", labels, results)
    peer = python("-m", "benchmarks.peers", "eval", labels, results)
    yield ratio("eval, boxes and masks, 5,000 images, 109,500 detections", ours.cpu, peer.cpu, 8)
