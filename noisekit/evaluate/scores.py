"""The one shape that scores have everywhere. An undefined score is None, never -1 or 0."""

from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict, cast

import msgspec

from noisekit.evaluate.kinds import KIND_TABLE, KINDS, Kind

__all__ = ["KINDS", "Kind", "KindScores", "ScoreColumns", "Scores", "has_masks", "scores_of", "without_masks"]


class KindScores(TypedDict):
    AP: float | None
    AP50: float | None
    AP75: float | None
    APs: float | None
    APm: float | None
    APl: float | None
    AR1: float | None
    AR10: float | None
    AR100: float | None
    ARs: float | None
    ARm: float | None
    ARl: float | None
    ARmax: NotRequired[float | None]  # with all detections that are scored, where those are over 100
    APr: NotRequired[float | None]  # of LVIS's rare, common and frequent classes
    APc: NotRequired[float | None]
    APf: NotRequired[float | None]
    per_iou: dict[str, float | None]
    per_class: dict[str, float | None]


class Scores(TypedDict):
    """By kind. Boxes can always be scored."""

    box: KindScores
    mask: KindScores | None


# The base of a row of results. It has a field for each kind, and those follow the row's own.
ScoreColumns: Any = msgspec.defstruct("ScoreColumns", [(kind, KindScores | None) for kind in KINDS], kw_only=True)


def scores_of(by_kind: Mapping[Kind, KindScores | None]) -> Scores:
    """With None for each kind that `by_kind` lacks."""
    return cast(Scores, {kind: by_kind.get(kind) for kind in KINDS})


def has_masks(scores: Scores) -> bool:
    return any(scores[kind] is not None for kind in KINDS if KIND_TABLE[kind].needs_masks)


def without_masks(scores: Scores) -> Scores:
    return scores_of({kind: scores[kind] for kind in KINDS if not KIND_TABLE[kind].needs_masks})
