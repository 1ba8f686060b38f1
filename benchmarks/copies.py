"""How many copies the search by look finds, how many distinct pictures it joins, and how long it takes.

About 10 CPU minutes. No names are used.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import PIL.Image

from benchmarks.measure import DATA, Row, at_most
from noisekit.data.image_files import decode_small
from noisekit.datasets.copies.comparison import is_copy
from noisekit.datasets.copies.names import source_name
from noisekit.datasets.copies.search import copies_between, join_copies
from noisekit.datasets.copies.signatures import SIDE, Signature, signature_of
from noisekit.datasets.shapes import write_shapes
from tests.support import copies as edits

TRAIN_IMAGES = 25_000
TEST_IMAGES = 1_775
DONORS = 400  # photographs that collages are cut from. The thresholds were tried on some of these only.
KNOWN_COPY = "000000554625.jpg"  # COCO holds this photograph twice: 000000318219.jpg is a crop of it


def run(folder: Path) -> Iterator[Row]:
    write_shapes(folder, "shapes", 3000, seed=11)
    yield _false_joins("3,000 generated shapes", _signatures(sorted(folder.glob("shapes/*"))))
    by_name = {path.name: path for path in sorted(DATA.glob("coco-*/*/*.jpg")) if path.name != KNOWN_COPY}
    if not (by_name and (DATA / "strawberries").is_dir()):
        yield Row("copies of photographs", f"not measured: {DATA} lacks the strawberries or COCO's photographs")
        return
    yield _strawberries()
    paths = list(by_name.values())
    started = time.process_time()
    originals = _signatures(paths)
    yield Row("a signature, with decoding", f"{1000 * (time.process_time() - started) / len(paths):8.1f} ms")
    yield _false_joins(f"{len(paths):,} COCO photographs", originals)
    yield from _fixed_camera(paths)
    yield from _at_scale(paths[DONORS:], originals[DONORS:], paths[:DONORS])


def _signatures(paths: Sequence[Path]) -> list[Signature]:
    return [signature_of(decode_small(path.read_bytes(), SIDE)) for path in paths]


def _open(path: Path) -> PIL.Image.Image:
    return PIL.Image.open(path).convert("RGB")


def _false_joins(what: str, signatures: Sequence[Signature]) -> Row:
    groups = join_copies(signatures, np.arange(len(signatures)))
    return at_most(f"false joins among {what}", len(groups) - len(set(groups)), 2, places=0)


def _strawberries() -> Row:
    paths = sorted(DATA.glob("strawberries/train/*.jpg"))
    sources = np.array([source_name(path.name) for path in paths])
    groups = join_copies(_signatures(paths), np.arange(len(paths)))
    together = (groups[:, None] == groups)[np.triu(sources[:, None] == sources, 1)]
    return Row(
        "strawberries: pairs of copies joined", f"{together.sum()} of {len(together)}", bool(together.mean() > 0.95)
    )


def _fixed_camera(paths: Sequence[Path]) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for share in (0.1, 0.05, 0.02):
        joined = 0
        for background, donor in zip(paths[-200:], paths[-400:-200], strict=True):
            views = [edits.with_objects(_open(background), _open(donor), random, share) for _ in range(2)]
            joined += is_copy(*map(signature_of, views))
        yield Row(f"fixed camera, other objects of {share:.0%} of the width", f"{joined} of 200 pairs joined")


def _collage(thumbnails: Sequence[PIL.Image.Image], random: np.random.Generator) -> Signature:
    """Crops of four photographs. Each has look-alikes in hundreds of other collages, which makes the search slow."""
    collage = PIL.Image.new("L", (SIDE, SIDE))
    x, y = random.integers(SIDE // 2 - 8, SIDE // 2 + 9, 2).tolist()
    for left, top, right, bottom in ((0, 0, x, y), (x, 0, SIDE, y), (0, y, x, SIDE), (x, y, SIDE, SIDE)):
        part = edits.flipped(edits.cropped(thumbnails[int(random.integers(len(thumbnails)))], random, 0.3), random)
        collage.paste(part.resize((right - left, bottom - top)), (left, top))
    return signature_of(collage)


def _at_scale(paths: Sequence[Path], originals: list[Signature], donors: Sequence[Path]) -> Iterator[Row]:
    """One edited copy of each photograph, among collages that make the set as large as the paper's."""
    random = np.random.default_rng(0)
    count = len(paths)
    kinds = np.arange(count) % len(edits.EDITS)
    copies = [signature_of(edits.EDITS[kind](_open(path), random)) for kind, path in zip(kinds, paths, strict=True)]
    thumbnails = [_open(path).convert("L").resize((160, 160)) for path in donors]
    collages = [_collage(thumbnails, random) for _ in range(TRAIN_IMAGES + TEST_IMAGES - 2 * count)]

    started = time.process_time()
    groups = join_copies(originals + copies + collages, np.arange(TRAIN_IMAGES + TEST_IMAGES))
    yield Row(f"grouping {len(groups):,} signatures", f"{time.process_time() - started:8.1f} s")
    together = groups[:count] == groups[count : 2 * count]
    for kind, edit in enumerate(edits.EDITS):
        yield Row(f"  copies found: {edit.__name__}", f"{together[kinds == kind].sum()} of {(kinds == kind).sum()}")
    yield at_most("  false joins", len(groups) - len(set(groups)) - int(together.sum()), 2, places=0)

    started = time.process_time()
    spare = TEST_IMAGES - count
    pairs = copies_between(copies + collages[spare:], originals + collages[:spare])
    yield Row(f"{TRAIN_IMAGES:,} signatures against {TEST_IMAGES:,}", f"{time.process_time() - started:8.1f} s")
    is_true = (pairs[:, 0] == pairs[:, 1]) & (pairs[:, 0] < count)
    yield Row("  copies found", f"{is_true.sum()} of {count}")
    yield at_most("  false pairs", int((~is_true).sum()), 2, places=0)
