"""A sweep's result in words."""

from collections.abc import Sequence

import numpy as np

from noisekit.analysis import UNLEARNT_AP
from noisekit.analysis.curve import Curve, Point, RunScores, by_level, means_of, points_of
from noisekit.analysis.refinement import Refinement
from noisekit.analysis.regression import Fit, per_seed, pooled, strictest
from noisekit.analysis.tolerance import Tolerance
from noisekit.evaluate.bootstrap import FEWEST_IMAGES
from noisekit.evaluate.kinds import KIND_TABLE, KINDS, Kind
from noisekit.noise import Noise

IMPLAUSIBLE_GAIN = 1.1
POOR_FIT = 0.8  # adjusted R²
VISIBLE_RISE = 0.001  # AP, which is printed to three places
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
    lines = [strictest(points_of(results, kind, "AP")) for kind in fits]
    curves = [line.curve for line in lines if line]
    if all(curve.is_even for curve in curves) and all(_surely_falls(fit) for fit in fits.values()):
        costs = ", and ".join(_cost_of_a_unit(fit, noise.unit_level) for fit in fits.values())
        return f"With {recipe}, each {noise.unit} of {noise.name} noise {costs}."
    changes = ", and ".join(_change(kind, curve, noise.suffix) for kind, curve in zip(fits, curves, strict=True))
    return f"With {recipe}, {noise.name} noise takes {changes}."


def _surely_falls(fit: Fit) -> bool:
    return fit.slope_high is not None and fit.slope_high < 0


def _cost_of_a_unit(fit: Fit, unit_level: float) -> str:
    cost, least, most = (-unit_level * (slope or 0) for slope in (fit.slope, fit.slope_high, fit.slope_low))
    places = 3 if cost >= SMALL_SLOPE else 4
    return f"costs {cost:.{places}f} {fit.kind} AP (95% interval {least:.{places}f} to {most:.{places}f})"


def _change(kind: Kind, curve: Curve, suffix: str) -> str:
    """What was measured at the first and the last level. No one figure for each pixel is true of a bent curve."""
    at = [f"{mean:.3f} at {_level_words(level, suffix)}" for level, mean in zip(curve.levels, curve.means, strict=True)]
    start = f"{curve.clean:.3f}" if curve.levels[0] == 0 else at[0]
    ends = at[-1] if len(at) == 2 else f"{at[1]} and {at[-1]}"
    each_level = np.eye(len(curve.levels))
    loss = curve.estimate_one(each_level[0] - each_level[-1])
    if curve.seeds == 1:
        certainty = "no interval without a second seed"
    elif np.isnan(loss.low):
        certainty = "too few test images for an interval"
    elif loss.low > 0:
        certainty = f"a loss of {loss.value:.3f}, 95% interval {loss.low:.3f} to {loss.high:.3f}"
    else:
        certainty = f"a change of {-loss.value:+.3f}, 95% interval {-loss.high:+.3f} to {-loss.low:+.3f}"
        if loss.high >= 0:
            certainty += ", so this sweep cannot tell it from no effect"
    return f"{kind} AP from {start} to {ends} ({certainty})"


def _level_words(level: float, suffix: str) -> str:
    return f"{level:g}{suffix}" if suffix else f"level {level:g}"


def tolerance_words(tolerance: Tolerance, suffix: str = "") -> tuple[str, str | None]:
    """The level, and its interval if it has one."""
    highest = f"{tolerance.highest:g}"
    level = f"at least {highest}{suffix}" if tolerance.at_least else f"{_two_digits(tolerance.level)}{suffix}"
    if tolerance.low is None:
        return level, None
    low = highest if tolerance.low == tolerance.highest else _two_digits(tolerance.low)
    if tolerance.at_least:
        return level, f"{low} or more"
    high = f"past {highest}" if tolerance.high is None else _two_digits(tolerance.high)
    return level, f"{low} to {high}"


def _two_digits(level: float) -> str:
    rounded = float(f"{level:.2g}")
    return f"{rounded:g}"


def tolerance_sentence(tolerances: Sequence[Tolerance], noise: Noise) -> list[str]:
    """One sentence, or none if there is no tolerance."""
    overall = [tolerance for tolerance in tolerances if tolerance.is_overall]
    if not overall:
        return []
    parts = []
    for tolerance in overall:
        level, interval = tolerance_words(tolerance, noise.suffix)
        certainty = f"95% interval {interval}" if interval else "no interval"
        parts.append(f"{level} for {KIND_TABLE[tolerance.kind].plural} ({certainty})")
    how = ", by forecast," if overall[0].forecast else ""
    if overall[0].low is None and overall[0].limited_by == "seeds":
        how = ", by forecast from one seed," if overall[0].forecast else ", for this one seed,"
    return [
        f"The most {noise.name} noise that can be added to these labels and keep {100 * overall[0].keep:g}% of the "
        f"clean AP is{how} {', and '.join(parts)}."
    ]


def refinement_sentence(refinement: Refinement | None) -> list[str]:
    """One sentence on the highest level, or none."""
    if not (refinement and refinement.levels):
        return []
    row = refinement.levels[-1]
    change = f"At level {row.level:g}, refining the labels takes box AP from {row.noisy:.3f} to {row.refined:.3f}"
    if row.gain_low is None or row.gain_high is None:
        if row.seeds > 1:
            return [f"{change} (too few test images for an interval)."]
        return [f"{change} (one seed, so no interval), against {row.clean:.3f} on clean labels."]
    change += f" (95% interval of the gain {row.gain_low:+.3f} to {row.gain_high:+.3f})"
    if row.won_back is None:
        return [f"{change}. The noise did not surely cost anything there, so there is no share won back."]
    if row.won_back < 0:
        return [f"{change}, and so wins back none of what the noise cost."]
    return [f"{change}, which wins back {row.won_back:.0%} of the {row.clean - row.noisy:.3f} that it cost."]


def _unlearnt(results: Sequence[RunScores], kind: Kind) -> float | None:
    """The best AP on clean labels, if it is too low for a slope to mean anything."""
    best = max((point.value for point in points_of(results, kind, "AP") if point.level == 0), default=None)
    return best if best is not None and best < UNLEARNT_AP else None


def caveats(results: Sequence[RunScores], noise: Noise) -> list[str]:
    """What a reader must know before leaning on the finding."""
    notes = []
    if fit := headline_fits(results).get("box"):
        notes.append(_source_of_interval(fit, points_of(results, "box", "AP")))
    for kind in KINDS:
        if doubt := _doubt_about_slope(results, kind):
            notes.append(doubt)
    if noise.smooth_from:
        notes.append(f"This noise jumps at zero, so do not interpolate below level {noise.smooth_from:g}.")
    return notes


def rises_first(results: Sequence[RunScores], noise: Noise) -> list[str]:
    """A sentence for each kind whose AP rises above the clean one before it falls below it."""
    notes = []
    for kind in KINDS:
        means = means_of(results, kind, "AP")
        if 0 not in means or _unlearnt(results, kind) is not None:
            continue
        peak = max(means, key=means.__getitem__)
        if means[peak] - means[0] < VISIBLE_RISE or means[max(means)] >= means[0]:
            continue
        note = (
            f"{kind.title()} AP first rises, from {means[0]:.3f} to {means[peak]:.3f} at "
            f"{_level_words(peak, noise.suffix)}, and only then falls."
        )
        if noise.systematic:
            note += (
                f" Unless that is luck, the model's {KIND_TABLE[kind].plural} lean the other way, and a little of this "
                "noise undoes that. An error in the other direction may then cost far more: this tolerance is not a ±."
            )
        notes.append(note)
    return notes


def _source_of_interval(fit: Fit, points: Sequence[Point]) -> str:
    if fit.seeds == 1:
        return "One seed was run, so variation between seeds was not measured."
    if per_seed(points) is None:
        return "Fewer than two seeds have every level, so there is no interval yet."
    if fit.slope_low is None:
        return f"An interval needs {FEWEST_IMAGES} or more test images with objects."
    images = ", and from resampling the test images" if fit.method == "seeds-and-images" else ""
    return f"The interval comes from {fit.seeds} seeds, each with its own curve{images}."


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
