"""A sweep's result in words."""

from collections.abc import Sequence

from noisekit.analysis.curve import Result, points_of
from noisekit.analysis.regression import Fit, pooled, strictest
from noisekit.evaluate.scores import KINDS, Kind
from noisekit.noise import noise_named

UNLEARNT_AP = 0.05
POOR_FIT = 0.8  # adjusted R²


def headline_fits(results: Sequence[Result]) -> dict[Kind, Fit]:
    lines = {kind: strictest(points_of(results, kind, "AP")) for kind in KINDS}
    return {kind: line.fit(kind, "AP") for kind, line in lines.items() if line}


def finding(results: Sequence[Result], noise: str, recipe: str) -> str:
    """One sentence. `recipe` names the recipe and its image size, since the result holds only for them."""
    fits = headline_fits(results)
    if not fits:
        return f"There is no finding yet: a slope needs results at two levels of {noise} noise."
    if (clean := _unlearnt(results, "box")) is not None:
        return f"With {recipe}, the detector learnt too little (clean box AP {clean:.3f}) to show what noise costs."
    effects = ", and ".join(map(_effect, fits.values()))
    return f"With {recipe}, each {noise_named(noise).unit} of {noise} noise {effects}."


def _unlearnt(results: Sequence[Result], kind: Kind) -> float | None:
    """The best AP on clean labels, if it is too low for a slope to mean anything."""
    best = max((point.value for point in points_of(results, kind, "AP") if point.level == 0), default=None)
    return best if best is not None and best < UNLEARNT_AP else None


def _effect(fit: Fit) -> str:
    slope, low, high = fit["slope"], fit["slope_low"], fit["slope_high"]
    places = 3 if abs(slope) >= 0.01 else 4
    if low is None or high is None:
        return f"changes {fit['kind']} AP by {slope:+.{places}f} (two points give no interval)"
    if high < 0:
        return f"costs {-slope:.{places}f} {fit['kind']} AP (95% interval {-high:.{places}f} to {-low:.{places}f})"
    interval = f"95% interval {low:+.{places}f} to {high:+.{places}f}"
    doubt = "" if low > 0 else ", so this sweep cannot tell it from no effect"
    return f"changes {fit['kind']} AP by {slope:+.{places}f} ({interval}{doubt})"


def caveats(results: Sequence[Result], noise: str) -> list[str]:
    """What a reader must know before leaning on the finding."""
    notes = []
    if fit := headline_fits(results).get("box"):
        if fit["method"] == "per-seed":
            notes.append(f"The interval comes from {fit['seeds']} seeds, each with its own slope.")
        elif fit["seeds"] == 1:
            notes.append("One seed was run, so variation between seeds was not measured.")
        else:
            notes.append("Fewer than two seeds have every level, so the interval pools all runs and may be too narrow.")
    for kind in KINDS:
        points = points_of(results, kind, "AP")
        if (clean := _unlearnt(results, kind)) is not None:
            notes.append(f"On clean labels {kind} AP is only {clean:.3f}, so the slope says little. Train longer.")
        elif (line := pooled(points)) and (r2 := line.fit(kind, "AP")["adjusted_r2"]) is not None and r2 < POOR_FIT:
            notes.append(
                f"A line fits {kind} AP poorly (adjusted R² {r2:.2f}), so read the points as well as the slope."
            )
    if smooth_from := noise_named(noise).smooth_from:
        notes.append(f"This noise jumps at zero, so do not interpolate below level {smooth_from:g}.")
    return notes
