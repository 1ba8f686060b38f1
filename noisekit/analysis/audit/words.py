"""An audit in words."""

from noisekit.analysis.audit.acceptance.verdict import Verdict
from noisekit.analysis.audit.cost import Cost, SweepCost
from noisekit.analysis.audit.nearest import Nearest
from noisekit.analysis.audit.statistics import Breakdown
from noisekit.noise import noise_named


def findings(breakdown: Breakdown, nearest: Nearest, cost: Cost | None, verdict: Verdict | None) -> list[str]:
    """The first sentence is the headline."""
    lines = []
    if verdict:
        lines.append(f"Against the acceptance sheet: {verdict.outcome}.")
    lines.append(_agreement(breakdown))
    lines.append(_unmatched(breakdown))
    if any(breakdown.unshared_images):
        lines.append(_unshared_images(breakdown, judged=verdict is not None))
    if nearest.noise:
        lines.append(_likeness(nearest.noise, nearest.level, nearest.fits))
    if cost:
        lines.append(f"By forecast, their bias changes {_ap_changes(cost.clean, cost.systematic)}.")
        if cost.sweep:
            lines.append(_in_the_sweep(cost.clean, cost.sweep))
    return lines


def _agreement(breakdown: Breakdown) -> str:
    box = breakdown.box
    if not box:
        return "No object of one pass matches one of the same class in the other."
    masks = f", and masks at {breakdown.mask['mean_iou']:.3f}" if breakdown.mask else ""
    side = "inside" if box["bias"] < 0 else "outside"
    return (
        f"On {breakdown.pairs:,} objects in {breakdown.images:,} images, boxes agree at a mean IoU of "
        f"{box['mean_iou']:.3f}{masks}. Box edges lie {abs(box['bias']):.2f} px {side} the reference's on average, "
        f"with a spread of {box['spread']:.2f} px."
    )


def _unmatched(breakdown: Breakdown) -> str:
    return (
        f"Of the reference's {breakdown.objects:,} objects, {breakdown.missing:,} are missing and "
        f"{breakdown.relabelled:,} are in another class. The other pass has {breakdown.extra:,} that it lacks."
    )


def _unshared_images(breakdown: Breakdown, *, judged: bool) -> str:
    of_reference, of_other = breakdown.unshared_images
    sentence = (
        "Images that only one pass lists were left out of these figures: "
        f"{of_reference:,} of the reference, and {of_other:,} of the other."
    )
    if judged and of_reference:
        sentence += " The verdict counts the reference's objects in them as missing."
    return sentence


def _likeness(noise: str, level: float, fits: bool) -> str:
    named = f"{noise} noise at {level:.3g}{noise_named(noise).suffix}"
    if fits:
        return f"The errors are like {named}."
    return f"No simple noise fits these errors; the nearest is {named}. Replay noise draws them as they are."


def _ap_changes(clean: dict[str, float], lost: dict[str, float]) -> str:
    # Subtracted from 0, since negating a loss of 0 would print as -0.000.
    changes = [f"{kind} AP ({ap:.3f}) by {0 - lost[kind]:+.3f}" for kind, ap in clean.items() if kind in lost]
    return " and ".join(changes)


def _in_the_sweep(clean: dict[str, float], sweep: SweepCost) -> str:
    levels = " and ".join(f"{level:g}" for level in sweep.between)
    where = f"interpolated between levels {levels}" if len(sweep.between) > 1 else f"at level {levels}"
    how = "by forecast" if sweep.forecast else "as trained"
    return f"In the sweep, {sweep.noise} {sweep.level:.3g} changes {_ap_changes(clean, sweep.lost)}; {where}, {how}."
