"""Time and memory at ten times the usual size."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, python

MAX_SECONDS = 30
MAX_GIGABYTES = 3


def run(folder: Path) -> Iterator[Row]:
    labels = folder / "labels.json"
    out = folder / "out.json"
    python("-m", "benchmarks.corpus", labels, 860_000)
    used = python("-m", "benchmarks.scale", labels)
    work = f"COCO subset from 860,000 objects, {labels.stat().st_size / 1e6:.0f} MB"
    result = f"{used.cpu:8.2f} s, {used.gigabytes:.2f} GB (at most {MAX_SECONDS} s, {MAX_GIGABYTES} GB)"
    yield Row(work, result, used.cpu <= MAX_SECONDS and used.gigabytes <= MAX_GIGABYTES)

    for count in (100_000, 1_000_000):
        python("-m", "benchmarks.corpus", labels, count)
        for name in ("uniform", "radial"):
            used = python("-m", "noisekit", "noise", labels, out, "--noise", name, "--level", 5)
            result = f"{used.cpu:8.2f} s, {used.gigabytes:.2f} GB (at most {MAX_GIGABYTES} GB)"
            yield Row(f"noise, {name}, {count:,} objects", result, used.gigabytes <= MAX_GIGABYTES)


def build_subset(path: Path) -> None:
    """All that `noisekit data coco-subset` does with the labels. Its work on images depends on the disk."""
    from noisekit.data import checks, subsets
    from noisekit.data.coco import encode_coco
    from noisekit.datasets import official

    most = official.COCO_TRAIN + official.COCO_VAL
    labels = subsets.coco_subset(path.read_bytes(), str(path), official.COCO_CLASSES, most).labels
    assert len(labels.images) == most
    is_val = subsets.ranks([image.file_name for image in labels.images], official.SEED) < official.COCO_VAL
    for part in (labels.with_images(is_val), labels.with_images(~is_val)):
        checks.oddities(part)
        part.content_hash()
        encode_coco(part)


if __name__ == "__main__":
    build_subset(Path(sys.argv[1]))
