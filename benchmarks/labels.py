"""`noisekit noise` and `noisekit eval`: whole processes, in CPU time."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.corpus import real_file
from benchmarks.measure import Row, python, ratio

OBJECTS = 100_000
LEVEL = 5


def run(folder: Path) -> Iterator[Row]:
    quickest = min(python("-m", "noisekit", "--help").wall for _ in range(5))
    yield Row("noisekit --help", f"{quickest:8.2f} s (at most 0.3)", quickest <= 0.3)

    labels, out, results = (folder / f"{name}.json" for name in ("labels", "out", "results"))
    python("-m", "benchmarks.corpus", labels, OBJECTS)
    kind = "real" if real_file() else "generated"
    for name, floor in (("uniform", 5), ("radial", 6)):
        ours = python("-m", "noisekit", "noise", labels, out, "--noise", name, "--level", LEVEL)
        peer = python("-m", "benchmarks.peers", name, labels, out, LEVEL)
        yield ratio(f"noise, {name}, {OBJECTS:,} {kind} polygons", ours.cpu, peer.cpu, floor)

    python("-m", "benchmarks.corpus", labels, 36_500, results)
    ours, peer = (
        python("-m", "noisekit", "eval", labels, results),
        python("-m", "benchmarks.peers", "eval", labels, results),
    )
    yield ratio("eval, boxes and masks, 5,000 images, 109,500 detections", ours.cpu, peer.cpu, 8)
