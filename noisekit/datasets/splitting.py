"""Which images go in which split: holding some out, and keeping test images and their copies out of the others."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from noisekit.data import subsets
from noisekit.data.polygons import Bools
from noisekit.datasets.copies.finder import Origin, Overlap, hashes_of
from noisekit.datasets.schema import Holdout
from noisekit.errors import InputError

MAX_SHARED = 0.5  # the share of the test images that may also be in another split, which then loses them
MAX_EXCESS = 1.25  # times its share: a group that would take a split past this is passed over
IF_DISTINCT = "If they are distinct photographs, as from a fixed camera, set dataset.copies to by-name or exact."


def hold_out(origins: Sequence[Origin], groups: Sequence[str], holdout: Holdout) -> dict[str, Bools]:
    """The images of each split. Whole groups are drawn, by their content, so no edit of a label moves an image."""
    sizes = Counter({origin.sha256: group for origin, group in zip(origins, groups, strict=True)}.values())
    names = list(sizes)
    remaining = [names[index] for index in np.argsort(subsets.ranks(names, holdout.seed))]
    drawn: dict[str, set[str]] = {}
    for split, share in (("test", holdout.test), ("val", holdout.val)):
        if not share:
            continue
        wanted = max(1, round(share * sizes.total()))
        drawn[split] = _draw(remaining, sizes, wanted)
        remaining = [group for group in remaining if group not in drawn[split]]
        if remaining and sum(sizes[group] for group in drawn[split]) < wanted / 2:
            # Only large groups are left, such as whole videos.
            smallest = min(remaining, key=sizes.__getitem__)
            if sizes[smallest] > sizes.total() / 2:
                raise _too_large(origins, groups, smallest, split)
            drawn[split].add(smallest)
            remaining.remove(smallest)
    drawn["train"] = set(remaining)
    return {split: np.array([group in chosen for group in groups], bool) for split, chosen in drawn.items()}


def _draw(order: Sequence[str], sizes: Counter[str], wanted: int) -> set[str]:
    chosen = set()
    images = 0
    for group in order:
        if images < wanted and images + sizes[group] <= MAX_EXCESS * wanted:
            chosen.add(group)
            images += sizes[group]
    return chosen


def _too_large(origins: Sequence[Origin], groups: Sequence[str], largest: str, split: str) -> InputError:
    names = [origin.file_name for origin, group in zip(origins, groups, strict=True) if group == largest]
    return InputError(
        f"dataset.split: {len(names)} of the {len(origins)} images, such as {names[0]!r} and {names[-1]!r}, are copies "
        f"of one picture, frames of one scene or in one group, so too few are left for `{split}`. "
        f"Give `{split}` as files of other images. {IF_DISTINCT}"
    )


def require_mostly_apart(split: str, test: Sequence[Origin], exact: Overlap, overlap: Overlap) -> None:
    """Each overlap is that of `split` with the test set."""
    total = len(hashes_of(test))
    identical = hashes_of(compress(test, exact.second))
    if len(identical) > MAX_SHARED * total:
        raise InputError(
            f"dataset.test: {len(identical)} of its {total} images are also in `{split}`, by content. "
            "Give a test set of other images."
        )
    copied = hashes_of(compress(test, overlap.second))
    if len(copied) > MAX_SHARED * total:
        example = next(compress(test, overlap.second)).file_name
        raise InputError(
            f"dataset.test: {len(copied)} of its {total} images, such as {example!r}, "
            f"have a copy, a neighbouring frame or an image of their group in `{split}`. Give a test set of other "
            f"images, or hold one out with `split: {{test: 0.2}}`. {IF_DISTINCT}"
        )
