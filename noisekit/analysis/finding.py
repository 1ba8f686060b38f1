"""A sweep's result in words."""

from collections.abc import Sequence

from noisekit.analysis import UNLEARNT_AP
from noisekit.analysis.curve import RunScores, by_level, points_of
from noisekit.analysis.refinement import Refinement
from noisekit.analysis.regression import Fit, pooled, strictest
from noisekit.analysis.tolerance import Tolerance
from noisekit.evaluate.kinds import KIND_TABLE, KINDS, Kind
from noisekit.noise import Noise

IMPLAUSIBLE_GAIN = 1.1
POOR_FIT = 0.8  # adjusted R²
SMALL_SLOPE = 0.01  # one below this gets a fourth decimal place


def headline_fits(results: Sequence[RunScores]) -> dict[Kind, Fit]:
    lines = {kind: strictest(points_of(results, kind, "AP")) for kind in KINDS}
    return {kind: line.fit(kind, "AP") for kind, line in lines.items() if line}


def finding(results: Sequence[RunScores], noise: Noise, recipe: str) -> str:
    """One sentence. `recipe` names the recipe and its image size, since the result holds only for them."""
    fits = headline_fits(results)
    if not fits:
        return f"There is no finding yet: a slope needs results at two levels of {noise.name} noise."
    clean = _unlearnt(results, "box")
    if clean is not None:
        return f"With {recipe}, the detector learnt too little (clean box AP {clean:.3f}) to show what noise costs."
    effects = ", and ".join(_effect(fit, noise.unit_level) for fit in fits.values())
    return f"With {recipe}, each {noise.unit} of {noise.name} noise {effects}."


def tolerance_words(tolerance: Tolerance, suffix: str = "") -> tuple[str, str]:
    """The level, and its interval."""
    low = _two_digits(tolerance.low)
    if tolerance.at_least:
        highest = f"{tolerance.highest:g}"
        least = highest if tolerance.low == tolerance.highest else low
        return f"at least {highest}{suffix}", f"{least} or more"
    high = f"past {_two_digits(tolerance.highest)}" if tolerance.high is None else _two_digits(tolerance.high)
    return f"{_two_digits(tolerance.level)}{suffix}", f"{low} to {high}"


def _two_digits(level: float) -> str:
    if level == 0:
        return str(level)
    rounded = float(f"{level:.2g}")
    return f"{rounded:g}"


def tolerance_sentence(tolerances: Sequence[Tolerance], noise: Noise) -> list[str]:
    """One sentence, or none if there is no tolerance."""
    overall = [each for each in tolerances if each.metric == "AP" and not each.class_name]
    if not overall:
        return []
    parts = []
    for tolerance in overall:
        level, interval = tolerance_words(tolerance, noise.suffix)
        parts.append(f"{level} for {KIND_TABLE[tolerance.kind].plural} (95% interval {interval})")
    how = ", by forecast," if overall[0].forecast else ""
    return [
        f"The most {noise.name} noise that can be added to these labels and keep {100 * overall[0].keep:g}% of the "
        f"clean AP is{how} {', and '.join(parts)}."
    ]


def refinement_sentence(refinement: Refinement | None) -> list[str]:
    """One sentence on the highest level, or none."""
    if not (refinement and refinement.levels):
        return []
    row = refinement.levels[-1]
    change = (
        f"At level {row.level:g}, refining the labels takes box AP from {row.noisy:.3f} to {row.refined:.3f} "
        f"(95% interval of the gain {row.gain_low:+.3f} to {row.gain_high:+.3f})"
    )
    if row.won_back is None:
        return [f"{change}. The noise did not surely cost anything there, so there is no share won back."]
    if row.won_back < 0:
        return [f"{change}, and so wins back none of what the noise cost."]
    return [f"{change}, which wins back {row.won_back:.0%} of the {row.clean - row.noisy:.3f} that it cost."]


def _unlearnt(results: Sequence[RunScores], kind: Kind) -> float | None:
    """The best AP on clean labels, if it is too low for a slope to mean anything."""
    best = max((point.value for point in points_of(results, kind, "AP") if point.level == 0), default=None)
    return best if best is not None and best < UNLEARNT_AP else None


def _effect(fit: Fit, unit_level: float) -> str:
    slope = unit_level * fit.slope
    places = 3 if abs(slope) >= SMALL_SLOPE else 4
    if fit.slope_low is None or fit.slope_high is None:
        return f"changes {fit.kind} AP by {slope:+.{places}f} (two points give no interval)"
    low = unit_level * fit.slope_low
    high = unit_level * fit.slope_high
    if high < 0:
        return f"costs {-slope:.{places}f} {fit.kind} AP (95% interval {-high:.{places}f} to {-low:.{places}f})"
    interval = f"95% interval {low:+.{places}f} to {high:+.{places}f}"
    doubt = "" if low > 0 else ", so this sweep cannot tell it from no effect"
    return f"changes {fit.kind} AP by {slope:+.{places}f} ({interval}{doubt})"


def caveats(results: Sequence[RunScores], noise: Noise) -> list[str]:
    """What a reader must know before leaning on the finding."""
    notes = []
    if fit := headline_fits(results).get("box"):
        notes.append(_source_of_interval(fit))
    for kind in KINDS:
        if doubt := _doubt_about_slope(results, kind):
            notes.append(doubt)
    if noise.smooth_from:
        notes.append(f"This noise jumps at zero, so do not interpolate below level {noise.smooth_from:g}.")
    return notes


def _source_of_interval(fit: Fit) -> str:
    if fit.seeds == 1:
        return "One seed was run, so variation between seeds was not measured."
    if fit.method == "pooled":
        return "Fewer than two seeds have every level, so the interval pools all runs and may be too narrow."
    images = ", and from resampling the test images" if fit.method == "seeds-and-images" else ""
    return f"The interval comes from {fit.seeds} seeds, each with its own slope{images}."


def _doubt_about_slope(results: Sequence[RunScores], kind: Kind) -> str | None:
    clean = _unlearnt(results, kind)
    if clean is not None:
        return f"On clean labels {kind} AP is only {clean:.3f}, so the slope says little. Train longer."
    points = points_of(results, kind, "AP")
    means = by_level(points)
    if 0 in means and means[max(means)] > IMPLAUSIBLE_GAIN * means[0]:
        return f"Noise seems to raise {kind} AP, which most often means that training was too short."
    line = pooled(points)
    r2 = line.fit(kind, "AP").adjusted_r2 if line else None
    if r2 is not None and r2 < POOR_FIT:
        return f"A line fits {kind} AP poorly (adjusted R² {r2:.2f}), so read the points as well as the slope."
    return None
