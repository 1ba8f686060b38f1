"""The one shape that scores have everywhere. An undefined score is None, never -1 or 0."""

from typing import Literal, TypedDict

Kind = Literal["box", "mask"]
KINDS: tuple[Kind, Kind] = ("box", "mask")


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
    per_iou: dict[str, float | None]
    per_class: dict[str, float | None]


class Scores(TypedDict):
    box: KindScores
    mask: KindScores | None
