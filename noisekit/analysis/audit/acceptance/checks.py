"""One figure against its limit."""

from typing import Literal

import msgspec

from noisekit.analysis.audit.acceptance.bounds import Tally, bounds
from noisekit.analysis.audit.acceptance.measures import Measure, Name
from noisekit.analysis.audit.acceptance.sheet import Shape, Size

RISK = 0.05
ROUNDING = 1e-9
# The share of its limit at which a figure is good. A class's limit is far above those on all classes together.
GOOD = 0.5
GOOD_CLASS = 0.3

Outcome = Literal["pass", "fail", "inconclusive"]


class Check(msgspec.Struct, frozen=True):
    """`low` and `high` each hold with 95% confidence."""

    measure: Name
    kind: Shape | None
    size: Size
    class_name: str | None
    limit: float  # with what is normal added
    objects: int
    needed: int
    outcome: Outcome
    value: float | None = None
    low: float | None = None
    high: float | None = None
    normal: float | None = None  # the same figure for the second reference pass


def check_of(measure: Measure, normal: Tally | None, good_risk: float, *, enough_images: bool) -> Check:
    """A pass is surely inside the limit. A fail is surely outside it, and a good figure gives one with `good_risk`."""
    check = Check(
        measure=measure.name,
        kind=measure.kind,
        size=measure.size,
        class_name=measure.class_name,
        limit=measure.limit,
        objects=measure.objects,
        needed=measure.needed,
        outcome="inconclusive" if measure.stated else "pass",
    )
    if measure.tally is None:
        return check
    scale = measure.scale
    usual = normal.mean if normal else 0
    allowed = scale.mean(measure.limit)
    perfect = scale.mean(1 if measure.name == "mean_iou" else 0)
    low, high = bounds(measure.tally, normal, measure.unseen, RISK)

    if measure.class_name is not None:
        # No sample of a practical size could clear each rare class, so a class is good until it is shown not to be.
        is_inside = low <= allowed + ROUNDING
    elif measure.stated and allowed > perfect:
        is_inside = high <= allowed
    else:
        # A limit that the sheet leaves out did not size its sample, and no sample can prove a limit of nothing.
        is_inside = measure.tally.mean - usual <= allowed + ROUNDING

    outcome: Outcome = "inconclusive"
    if is_inside and measure.objects >= measure.needed:
        outcome = "pass"
    elif low > allowed + ROUNDING and enough_images:
        good = perfect + (GOOD if measure.class_name is None else GOOD_CLASS) * (allowed - perfect)
        if bounds(measure.tally, normal, measure.unseen, good_risk)[0] > good:
            outcome = "fail"
    ends = sorted(scale.figure(min(max(usual + end, 0), 1)) for end in (low, high))
    return msgspec.structs.replace(
        check,
        limit=scale.figure(usual + allowed) if normal else measure.limit,
        outcome=outcome,
        value=scale.figure(measure.tally.mean),
        low=ends[0],
        high=ends[1],
        normal=scale.figure(usual) if normal else None,
    )
