"""Where a curve falls below a share of its clean score, and how far from there that may really be.

Arrays may have leading axes, written `...`, as a `Curve`'s may.
"""

from typing import NamedTuple

import numpy as np

from noisekit.analysis.curve import Curve
from noisekit.data.polygons import Bools, Floats

# (W,) the shares of the way from one level to the next at which a curve is looked at: closest near the levels.
WAY = (1 - np.cos(np.linspace(0, np.pi, 20, endpoint=False))) / 2
FEWEST_LEVELS_FOR_AN_S = 4  # three points on an S-shaped curve can lie on a line
BEND_AT_ENDS = 2.0  # AP leaves its peak as a parabola, and the first and last steps have only one neighbour to tell
BEND_BETWEEN = 1.5
BEND_BEFORE_A_FLOOR = 1.75  # a fall that is over within the first step has had less time to start flat
HIDDEN_BEND = 1.5  # standard errors. More would cover a square root, and leave most straight curves no safe level.
FORECAST_FACTOR = 1.5  # see docs/forecast.md
ONE_MODEL_FACTOR = 2.5  # one model cannot show how much more or less another seed's would lose
ANCHOR_REACH = 0.4  # the share of its level within which an anchor makes the forecast surer


class Room(NamedTuple):
    """(..., K) how far the true score may lie from the joined means, at each level of `grid_of`."""

    below: Floats
    above: Floats


class Crossing(NamedTuple):
    """(...) a level, and the ends of its 95% interval.

    Each is infinite if it lies past the highest level. The ends are NaN where there is no interval.
    """

    level: Floats
    low: Floats
    high: Floats


def grid_of(levels: Floats) -> Floats:
    """(K,)"""
    between = levels[:-1, None] + np.diff(levels)[:, None] * WAY
    return np.append(between, levels[-1])


def room_to_bend(curve: Curve) -> Room:
    """Nothing was measured between two levels, so the change from one to the next may come early or late.

    At w of the way, a share w ** p of the change has come, or 1 - (1 - w) ** p. A usual p is always allowed. So is
    the ratio of a neighbouring step's slope to this one's: a fall that is over by the next level may have come at once.
    """
    ahead, behind = _slope_ratios(curve)
    usual_early = np.full(ahead.shape, BEND_AT_ENDS)
    usual_early[..., 1:-1] = BEND_BETWEEN
    usual_late = usual_early.copy()
    # A curve that is steeper in its second step may have risen a little in its first.
    usual_late[..., 0] = np.maximum(BEND_BEFORE_A_FLOOR, BEND_AT_ENDS * np.sqrt(ahead[..., 0]))

    by_neighbours = [WAY ** ahead[..., None], 1 - (1 - WAY) ** behind[..., None]]  # (..., L - 1, W)
    earliest = np.maximum(np.maximum(*by_neighbours), 1 - (1 - WAY) ** usual_early[..., None])
    latest = np.minimum(np.minimum(*by_neighbours), WAY ** usual_late[..., None])
    if len(curve.levels) < FEWEST_LEVELS_FOR_AN_S:
        latest = np.zeros_like(latest)
    if len(curve.levels) == 2:
        earliest[..., 0, :] = np.sign(WAY)
    else:
        earliest[..., 0, :] = np.maximum(earliest[..., 0, :], WAY ** _least_first_ratio(curve)[..., None])

    changes = np.diff(curve.means)[..., None]
    if_early = changes * (earliest - WAY)
    if_late = changes * (latest - WAY)
    return Room(below=_on_grid(-np.minimum(if_early, if_late)), above=_on_grid(np.maximum(if_early, if_late)))


def _slope_ratios(curve: Curve) -> tuple[Floats, Floats]:
    """(..., L - 1) the slope of the next step, and that of the previous one, as a multiple of each step's own."""
    widths = np.diff(curve.levels)
    slopes = np.diff(curve.means) / widths
    ahead = np.ones_like(slopes)
    behind = np.ones_like(slopes)
    ahead[..., :-1] = _at_equal_widths(_ratio(slopes[..., 1:], slopes[..., :-1]), widths[:-1], widths[1:])
    behind[..., 1:] = _at_equal_widths(_ratio(slopes[..., :-1], slopes[..., 1:]), widths[1:], widths[:-1])
    # The last step may end as flat as it began.
    ahead[..., -1] = np.minimum(behind[..., -1], 1)
    return ahead, behind


def _least_first_ratio(curve: Curve) -> Floats:
    """(...) the second step's slope as a multiple of the first's, less what luck may have added to it.

    Luck can hide a bend. Elsewhere the interval allows for that luck itself, but near level 0 it cancels out.
    """
    widths = np.diff(curve.levels)
    first, second = np.diff(np.eye(len(curve.levels)), axis=0)[:2] / widths[:2, None]  # the weights of each slope
    first_slope = curve.means @ first
    ratio = _ratio(curve.means @ second, first_slope)
    residual = second - ratio[..., None, None] * first  # (..., 1, L)
    standard_error = _ratio(np.sqrt(np.asarray(sum(curve.variances(residual))))[..., 0], np.abs(first_slope))
    return _at_equal_widths(ratio - HIDDEN_BEND * standard_error, widths[0], widths[1])


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator == 0, np.inf, denominator)


def _at_equal_widths(ratio: Floats, width: Floats, neighbour_width: Floats) -> Floats:
    """What a ratio of slopes would be if the neighbouring step were as wide as this one."""
    return np.clip(ratio, 1e-6, 1e6) ** (2 * width / (width + neighbour_width))


def room_for_forecast(curve: Curve, unaided: Curve, anchors: Floats) -> Room:
    """A trained model may score as forecast for a level that is some factor higher, or lower.

    What the anchors added may be all wrong too, or only half of what is lacking. Both doubts fade near an anchor.
    """
    grid = grid_of(curve.levels)
    factor = FORECAST_FACTOR if curve.seeds > 1 else ONE_MODEL_FACTOR
    at_level = _extended(unaided, grid)
    at_lower = _extended(unaided, grid / factor) - at_level
    at_higher = _extended(unaided, grid * factor) - at_level
    correction = _extended(curve, grid) - at_level
    correction = np.abs(correction - correction[..., :1])

    noisy = anchors[anchors > 0, None]
    distance = np.min(np.abs(grid - noisy) / np.maximum(grid, noisy), axis=0, initial=1)
    fading = np.minimum(1, distance / ANCHOR_REACH)
    below = correction - np.minimum(0, np.minimum(at_lower, at_higher))
    above = correction + np.maximum(0, np.maximum(at_lower, at_higher))
    return Room(fading * below, fading * above)


def _extended(curve: Curve, at: Floats) -> Floats:
    """(..., K) the joined means, which go on straight past the highest level."""
    past = np.maximum(0, at - curve.levels[-1]) / (curve.levels[-1] - curve.levels[-2])
    return curve.means @ curve.joined(at).T + past * np.diff(curve.means)[..., -1:]


def _on_grid(by_step: Floats) -> Floats:
    """From (..., L - 1, W) to (..., K). There is no room at the highest level."""
    flat = by_step.reshape(*by_step.shape[:-2], -1)
    return np.concatenate([flat, np.zeros_like(flat[..., :1])], axis=-1)


def margin_weights(curve: Curve, keep: float) -> Floats:
    """(K, L) the weights that give by how much the score exceeds `keep` of the clean one, at each level of the grid."""
    weights = curve.joined(grid_of(curve.levels))
    weights[:, 0] -= keep
    return weights


def trained_crossing(curve: Curve, keep: float) -> Crossing:
    """For a curve whose every level was trained."""
    crossing = _crossing(curve, keep, room_to_bend(curve))
    if curve.seeds > 1:
        return crossing
    unknown = np.full_like(crossing.level, np.nan)
    return crossing._replace(low=unknown, high=unknown)


def forecast_crossing(curve: Curve, unaided: Curve, anchors: Floats, keep: float) -> Crossing:
    """For the forecast of a systematic noise: `unaided`, corrected to pass through the trained `anchors`."""
    bend = room_to_bend(curve)
    error = room_for_forecast(curve, unaided, anchors)
    crossing = _crossing(curve, keep, Room(bend.below + error.below, bend.above + error.above))
    if curve.seeds > 1 or len(anchors) == 1:
        return crossing
    # With one seed, all of an anchor's correction may be luck. So it can widen the interval, and never narrow it.
    alone = forecast_crossing(unaided, unaided, anchors[:1], keep)
    return crossing._replace(low=np.minimum(crossing.low, alone.low), high=np.maximum(crossing.high, alone.high))


def _crossing(curve: Curve, keep: float, room: Room) -> Crossing:
    """The interval runs from the first level at which too much may be lost, to the last at which it may not."""
    grid = grid_of(curve.levels)
    weights = margin_weights(curve, keep)
    margin = curve.means @ weights.T
    luck = curve.uncertainty(weights).total
    least = margin - np.hypot(luck, room.below)
    most = margin + np.hypot(luck, room.above)

    low = first_zero(grid, least, least < 0)
    low = np.where(low <= grid[1], 0, low)  # the fall may be too sudden for the grid
    stays_below = np.logical_and.accumulate(most[..., ::-1] < 0, axis=-1)[..., ::-1]
    high = first_zero(grid, most, stays_below)
    unknown = np.isnan(luck[..., 0])
    return Crossing(
        level=first_zero(grid, margin, margin < 0),
        low=np.where(unknown, np.nan, low),
        high=np.where(unknown, np.nan, high),
    )


def first_zero(grid: Floats, margin: Floats, is_below: Bools) -> Floats:
    """Where (..., K) margins pass zero on their way to the first that `is_below`."""
    after = np.maximum(1, is_below.argmax(axis=-1))
    margin_before = np.take_along_axis(margin, after[..., None] - 1, axis=-1)[..., 0]
    margin_after = np.take_along_axis(margin, after[..., None], axis=-1)[..., 0]
    way = np.clip(margin_before / np.maximum(margin_before - margin_after, 1e-15), 0, 1)
    level = grid[after - 1] + way * (grid[after] - grid[after - 1])
    return np.where(is_below.any(axis=-1), level, np.inf)
