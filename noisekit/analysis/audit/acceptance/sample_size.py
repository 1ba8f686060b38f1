"""How many images an audit needs for all of a sheet's checks together."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr

from noisekit.analysis.audit.acceptance.bounds import Moments
from noisekit.analysis.audit.acceptance.checks import RISK
from noisekit.analysis.audit.acceptance.faults import faults_of
from noisekit.analysis.audit.acceptance.ledger import Ledger
from noisekit.analysis.audit.acceptance.measures import Measure, overall_measures
from noisekit.analysis.audit.acceptance.mock_deliveries import at_half
from noisekit.analysis.audit.acceptance.sheet import FEWEST_IMAGES, Sample, Sheet

POWER = 0.95  # planned, so that nine in ten holds for errors that are not quite like these
# Between the faults of two objects in one image, as a share of a measure's `unseen`: so 0.05 for gross errors and 0.2
# for missing objects. Two LVIS annotators show 0.03 and 0.06.
CORRELATION = 0.2
STEP = 1.05


def sample_for(sheet: Sheet, flawless: Ledger, images: int) -> Sample:
    """`flawless` is a delivery without a fault, of that many `images`."""
    # Images without objects do not count towards the fewest that a verdict needs.
    fewest = FEWEST_IMAGES * images / len(np.unique(flawless.image))

    def enough(ledger: Ledger) -> int:
        faults = faults_of(ledger, sheet, with_masks=sheet.covers_masks)
        measures = [measure for measure in overall_measures(ledger, faults, sheet) if measure.stated]
        count = fewest
        while math.prod(_power(measure, count / images) for measure in measures) < POWER and count < 1e7:
            count *= STEP
        unit = 10 ** (len(str(int(count))) - 2)
        return unit * math.ceil(count / unit)

    planned = max(enough(at_half(sheet, flawless, outward=outward)) for outward in (True, False))
    return Sample(images=planned, objects=round(planned * len(flawless) / images), first_images=enough(flawless))


def _power(measure: Measure, factor: float) -> float:
    """The chance that a check passes, on a sample `factor` times as large as the measure's."""
    tally = measure.tally
    if tally is None:
        return 1
    design_effect = tally.cluster_weight(CORRELATION * measure.unseen) / tally.object_weight
    expected = tally.moments(measure.unseen)
    expected = replace(expected, variance=expected.variance * design_effect).times(factor)
    allowed = measure.scale.mean(measure.limit)
    if measure.objects * factor < 1.5 * measure.needed or expected.upper(RISK) >= allowed:
        return 0
    if expected.variance < 1e-18 or allowed >= 1:
        return 1

    def at(mean: float) -> Moments:
        # As a count's variance grows with the count.
        return replace(expected, mean=mean, variance=expected.variance * mean / expected.mean)

    highest = brentq(lambda mean: at(mean).upper(RISK) - allowed, expected.mean, allowed, rtol=1e-4)
    # A count's root is nearer to normal than the count.
    return float(ndtr(2 * (math.sqrt(highest * expected.mean) - expected.mean) / math.sqrt(expected.variance)))
