"""Which images go in which split: holding some out, and keeping test images out of the others."""

from collections.abc import Mapping, Sequence

import numpy as np

from noisekit.data import subsets
from noisekit.data.polygons import Bools
from noisekit.datasets.reading import RawSplit
from noisekit.datasets.schema import Holdout
from noisekit.datasets.shards import File, Member
from noisekit.errors import InputError

MAX_SHARED = 0.5  # the share of the test images that may also be in another split, which then loses them


def hold_out(whole: RawSplit, members: Mapping[File, Member], holdout: Holdout) -> dict[str, RawSplit]:
    """Images are drawn by their content, so copies stay together, and no edit of a label moves an image."""
    image_ranks = subsets.ranks([members[image].sha256 for image in whole.images], holdout.seed)
    distinct_images = image_ranks.max() + 1
    parts = {}
    start = 0
    for name, share in (("test", holdout.test), ("val", holdout.val)):
        if share:
            end = start + max(1, round(share * distinct_images))
            parts[name] = whole.part((start <= image_ranks) & (image_ranks < end), with_repairs=False)
            start = end
    parts["train"] = whole.part(image_ranks >= start)
    return parts


def outside_test_set(name: str, images: Sequence[Member], test_images: Sequence[Member]) -> Bools:
    """For each image of the split `name`, whether no test image has its content."""
    test_hashes = {image.sha256 for image in test_images}
    shared = test_hashes & {image.sha256 for image in images}
    if len(shared) > MAX_SHARED * len(test_hashes):
        raise InputError(
            f"dataset.test: {len(shared)} of its {len(test_hashes)} images are also in `{name}`, by content. "
            "Give a test set of other images."
        )
    return np.array([image.sha256 not in shared for image in images], bool)
