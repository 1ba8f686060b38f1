"""Which objects are at fault by a sheet's terms, and what their errors are charged against its allowance of AP."""

import math
from dataclasses import dataclass

import numpy as np

from noisekit.analysis.audit.acceptance.ledger import Fate, Ledger, ShapeErrors
from noisekit.analysis.audit.acceptance.sheet import Allowance, Sheet
from noisekit.data.polygons import Bools, Floats, Ints

GROSS_IOU = 0.5
LOOSE_IOU = 0.6  # of a limit on mean IoU
GROSS_GAP = 2  # px, and as many times the sheet's limits: a tiny object's IoU is low from a small error too
HOPELESS = 0.11  # of a side, past the error that a model tolerates: with every edge that far off, the IoU nears 0.5
MOST_CHARGED = 2  # objects' worth of AP: a shape that is far off is both a miss and a false alarm


@dataclass(frozen=True, eq=False)
class Faults:
    """(N,) each. An object has at most one."""

    gross: Bools
    mask_missing: Bools
    wrong_class: Bools
    missing: Bools
    extra: Bools

    @property
    def any(self) -> Bools:
        return self.gross | self.mask_missing | self.wrong_class | self.missing | self.extra


def faults_of(ledger: Ledger, sheet: Sheet, *, with_masks: bool) -> Faults:
    least_iou = np.full(len(ledger), GROSS_IOU)
    widest = np.ones(len(ledger))
    for row in sheet.limits:
        chosen = ledger.of_size(row.size)
        widest[chosen] = np.maximum(widest[chosen], row.widest)
        if row.mean_iou is not None and not row.widest:
            # A sheet that asks for little overlap on average cannot call a little less a gross error.
            least_iou[chosen] = np.minimum(least_iou[chosen], LOOSE_IOU * row.mean_iou)

    gross = np.zeros(len(ledger), bool)
    for errors in ledger.errors.values():
        gross |= (errors.iou < least_iou) & (errors.gaps.mean(axis=1) > GROSS_GAP * widest)
    lacks_mask = ledger.wants_mask & np.isnan(ledger.errors["mask"].iou)
    return Faults(
        gross=gross,
        mask_missing=lacks_mask & ~gross & with_masks,
        wrong_class=ledger.fate == Fate.WRONG_CLASS,
        missing=np.isin(ledger.fate, (Fate.MISSING, Fate.UNLISTED)),
        extra=ledger.fate == Fate.EXTRA,
    )


def charges(errors: ShapeErrors, allowance: Allowance) -> Floats:
    """(N,) the share of its own part in the AP that each object is taken to lose, or NaN without a pair.

    An edge's charge is a power of its error, through two points: the whole allowance at the error that was measured
    to cost that, and MOST_CHARGED at one that is HOPELESS more.
    """
    shares = errors.gaps / np.maximum(errors.sides, allowance.least_side)

    def charge(tolerated: float) -> Floats:
        power = math.log(MOST_CHARGED / allowance.loss) / math.log(1 + HOPELESS / tolerated)
        # Small errors cost a model no more than in proportion, and hardly less than their square.
        powers = np.where(shares < tolerated, np.clip(power, 1, 2), power)
        return allowance.loss * (np.minimum(shares, 1) / tolerated) ** powers

    outside = np.clip(0.5 + 0.5 * errors.offsets / np.maximum(errors.gaps, 1e-9), 0, 1)  # the share of the gap
    by_edge = outside * charge(allowance.outward) + (1 - outside) * charge(allowance.inward)
    return np.minimum(by_edge.mean(axis=1), MOST_CHARGED)


def class_weights(labels: Ints) -> Floats:
    """(N,) weights that count every class alike, as AP does."""
    return 1 / np.bincount(labels)[labels]
