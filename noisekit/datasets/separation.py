"""From the splits that a user gave to splits of which none holds a test image, or a copy of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from noisekit.data.polygons import Bools
from noisekit.datasets import splitting
from noisekit.datasets.copies.finder import CopyFinder, Origin, hashes_of, same_content
from noisekit.datasets.reading import RawSplit
from noisekit.datasets.schema import Holdout
from noisekit.datasets.shards import File, Member

MIN_TEST_GROUPS = 10  # for the bootstrap to draw groups. From fewer, it would see next to no scatter.


@dataclass(frozen=True)
class Part:
    raw: RawSplit
    keep: Bools  # for each image: all but the test images, and their copies, in another split
    findings: dict[str, int]
    groups: list[int] = field(default_factory=list)  # see StoredSplit


def separate(
    given: Mapping[str, RawSplit], members: Mapping[File, Member], finder: CopyFinder, holdout: Holdout | None
) -> dict[str, Part]:
    raw = dict(given)
    origins = {
        name: finder.origins(split.file, [members[image] for image in split.images]) for name, split in raw.items()
    }
    groups: dict[str, list[str]] = {}  # of the splits that are drawn from `train`
    if holdout and (holdout.test or holdout.val):
        whole = origins["train"]
        whole_groups = finder.groups(whole)
        for name, chosen in splitting.hold_out(whole, whole_groups, holdout).items():
            raw[name] = given["train"].part(chosen, with_repairs=name == "train")
            origins[name] = list(compress(whole, chosen))
            groups[name] = list(compress(whole_groups, chosen))

    parts = {}
    for name, split in raw.items():
        if name == "test":
            parts[name] = _test_part(split, origins[name], groups.get(name) or finder.groups(origins[name]))
        elif name in groups and "test" in groups:  # drawn apart already
            parts[name] = Part(split, np.ones(len(split.images), bool), _joined(origins[name], groups[name]))
        else:
            parts[name] = _outside_test_set(name, split, origins[name], origins["test"], finder)
    return parts


def _joined(origins: Sequence[Origin], groups: Sequence[str]) -> dict[str, int]:
    count = len(hashes_of(origins)) - len(set(groups))
    return {"images that are near-copies of another in it, or in its group": count}


def _test_part(split: RawSplit, origins: Sequence[Origin], groups: Sequence[str]) -> Part:
    keep = np.ones(len(origins), bool)
    findings = _joined(origins, groups)
    distinct, numbers = np.unique(groups, return_inverse=True)
    if len(distinct) == len(hashes_of(origins)):
        return Part(split, keep, findings)
    if len(distinct) < MIN_TEST_GROUPS:
        findings["unrelated pictures or groups, too few for an interval to hold for others"] = len(distinct)
        return Part(split, keep, findings)
    return Part(split, keep, findings, numbers.tolist())


def _outside_test_set(
    name: str, split: RawSplit, origins: Sequence[Origin], test: Sequence[Origin], finder: CopyFinder
) -> Part:
    exact = same_content(origins, test)
    overlap = finder.overlap(origins, test)
    splitting.require_mostly_apart(name, test, exact, overlap)
    findings = {
        "images that are also test images, left out": int(exact.first.sum()),
        "near-copies of test images, or images in their groups, left out": int((overlap.first & ~exact.first).sum()),
    }
    return Part(split, ~overlap.first, findings)
