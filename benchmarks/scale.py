"""Time and memory at ten times the usual size."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, python


def run(folder: Path) -> Iterator[Row]:
    labels, out = folder / "labels.json", folder / "out.json"
    python("-m", "benchmarks.corpus", labels, 860_000)
    used = python("-m", "benchmarks.scale", labels)
    work = f"COCO subset from 860,000 objects, {labels.stat().st_size / 1e6:.0f} MB"
    yield Row(
        work, f"{used.cpu:8.2f} s, {used.gigabytes:.2f} GB (at most 30 s, 3 GB)", used.cpu <= 30 and used.gigabytes <= 3
    )

    for count in (100_000, 1_000_000):
        python("-m", "benchmarks.corpus", labels, count)
        for name in ("uniform", "radial"):
            used = python("-m", "noisekit", "noise", labels, out, "--noise", name, "--level", 5)
            yield Row(
                f"noise, {name}, {count:,} objects",
                f"{used.cpu:8.2f} s, {used.gigabytes:.2f} GB (at most 3 GB)",
                used.gigabytes <= 3,
            )


def build_subset(path: Path) -> None:
    """All that `noisekit data coco-subset` does with the labels. Its work on images depends on the disk."""
    from noisekit.data import checks, subsets
    from noisekit.data.coco import encode_coco
    from noisekit.datasets import official

    most = official.COCO_TRAIN + official.COCO_VAL
    labels = subsets.coco_subset(path.read_bytes(), str(path), official.COCO_CLASSES, most).labels
    assert len(labels.images) == most
    held = subsets.ranks([image.file_name for image in labels.images], official.SEED) < official.COCO_VAL
    for part in (labels.with_images(held), labels.with_images(~held)):
        checks.oddities(part)
        part.content_hash()
        encode_coco(part)


if __name__ == "__main__":
    build_subset(Path(sys.argv[1]))
