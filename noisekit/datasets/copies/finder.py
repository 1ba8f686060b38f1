"""Which images belong together, from all that can tell: content, source name, look, and the user's groups."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from noisekit.data.coco import CocoFile
from noisekit.data.polygons import Bools
from noisekit.datasets.copies import names
from noisekit.datasets.copies.kept import Looks
from noisekit.datasets.schema import CopyRule, GroupBy
from noisekit.datasets.shards import Member

# Two uploads may both number their photographs from 1. That shows in many shared names, and few shared looks.
MIN_NAMESAKES = 10
MIN_CONFIRMED = 0.25


@dataclass(frozen=True)
class Origin:
    """What is known of an image without decoding it."""

    file_name: str
    sha256: str
    source: str | None  # the name of the photograph that it was made from
    group: str | None  # the user's


@dataclass(frozen=True)
class Overlap:
    """The images of each of two sets that belong with one of the other."""

    first: Bools
    second: Bools

    def __or__(self, other: Overlap) -> Overlap:
        return Overlap(self.first | other.first, self.second | other.second)


@dataclass(frozen=True)
class CopyFinder:
    looks: Looks
    rule: CopyRule
    group_by: GroupBy | None

    def origins(self, file: CocoFile, members: Sequence[Member]) -> list[Origin]:
        groups = names.group_names(file, self.group_by) if self.group_by else [None] * len(members)
        origins = []
        for image, member, group in zip(file.labels.images, members, groups, strict=True):
            source = names.source_name(image.file_name) if self.rule in ("all", "by-name") else None
            origins.append(Origin(image.file_name, member.sha256, source, group))
        return origins

    def groups(self, origins: Sequence[Origin]) -> list[str]:
        """Each image's group, named by its lowest hash. So an image that stands alone goes by its own."""
        hashes = hashes_of(origins)
        sets = DisjointSet(hashes)
        first_with: dict[tuple[str, str], str] = {}
        for origin in origins:
            for kind, name in (("source", origin.source), ("group", origin.group)):
                if name is not None:
                    sets.merge(origin.sha256, first_with.setdefault((kind, name), origin.sha256))
        labels = _first_of_each([sets[content] for content in hashes])
        if self._uses_looks:
            labels = _first_of_each(self.looks.join_copies(hashes, np.array(labels, np.int64)).tolist())
        lowest = {content: hashes[label] for content, label in zip(hashes, labels, strict=True)}
        return [lowest[origin.sha256] for origin in origins]

    def overlap(self, first: Sequence[Origin], second: Sequence[Origin]) -> Overlap:
        alike = same_content(first, second)
        by_source = _sharing([origin.source for origin in first], [origin.source for origin in second])
        by_group = _sharing([origin.group for origin in first], [origin.group for origin in second])
        if self._uses_looks:
            alike |= self._same_look(first, second)
            if by_source.second.sum() >= MIN_NAMESAKES and alike.second[by_source.second].mean() < MIN_CONFIRMED:
                return alike | by_group
        return alike | by_source | by_group

    @property
    def _uses_looks(self) -> bool:
        return self.rule in ("all", "by-look")

    def _same_look(self, first: Sequence[Origin], second: Sequence[Origin]) -> Overlap:
        first_hashes = hashes_of(first)
        second_hashes = hashes_of(second)
        pairs = self.looks.copies_between(first_hashes, second_hashes).tolist()
        paired = {first_hashes[row] for row, _ in pairs} | {second_hashes[column] for _, column in pairs}
        return Overlap(
            np.array([origin.sha256 in paired for origin in first], bool),
            np.array([origin.sha256 in paired for origin in second], bool),
        )


def same_content(first: Sequence[Origin], second: Sequence[Origin]) -> Overlap:
    return _sharing([origin.sha256 for origin in first], [origin.sha256 for origin in second])


def _sharing(first: Sequence[str | None], second: Sequence[str | None]) -> Overlap:
    shared = set(first) & set(second) - {None}
    return Overlap(
        np.array([name in shared for name in first], bool), np.array([name in shared for name in second], bool)
    )


def hashes_of(origins: Iterable[Origin]) -> list[str]:
    """Sorted, so that no answer depends on the images' names or order."""
    return sorted({origin.sha256 for origin in origins})


def _first_of_each(labels: Sequence[object]) -> list[int]:
    """For each label, where it first occurs."""
    firsts: dict[object, int] = {}
    return [firsts.setdefault(label, place) for place, label in enumerate(labels)]
