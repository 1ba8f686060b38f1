"""A noised copy of a whole annotation file."""

from collections.abc import Iterator

import msgspec

from noisekit.data.coco import CocoFile, Edit, rewrite_coco
from noisekit.noise.base import Noise, noised_chunks
from noisekit.noise.draws import Draws
from noisekit.outputs import Write


class Counts(msgspec.Struct):
    objects: int
    noised: int = 0
    left_out: int = 0  # of those that were noised


def write_noised(file: CocoFile, noise: Noise, seed: int, write: Write) -> Counts:
    labels = file.labels
    if "category_id" in noise.changes:
        # Exports often list a parent class that has no objects, and no annotator would choose that.
        labels = labels.with_used_classes()
    if noise.level:
        noise.require_suitable(classes=len(labels.classes), masks=labels.is_segmented)
    counts = Counts(objects=len(file.records))

    def edits() -> Iterator[Edit]:
        for edit in noised_chunks(noise, labels, Draws(seed)):
            counts.noised += len(edit.before)
            counts.left_out += len(edit.before) - len(edit.after)
            yield edit

    rewrite_coco(file, edits(), write)
    return counts
