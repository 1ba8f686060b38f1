"""What to run next, where a tolerance is too unsure to act on."""

from collections.abc import Iterable, Sequence
from itertools import count, islice

from noisekit.analysis.tolerance import Tolerance, deciding
from noisekit.evaluate.bootstrap import FEWEST_IMAGES
from noisekit.noise import Noise

ENOUGH_SEEDS = 3
ENOUGH_LEVELS = 5


def next_steps(
    limits: Sequence[Tolerance],
    noise: Noise,
    *,
    seeds: Sequence[int],
    trained_levels: Sequence[float],
    forecast_levels: Sequence[float] = (),
) -> list[str]:
    """For a sweep: a sentence on why it has no safe level, and one on what would give it one. None if it has."""
    weak = _weakest(limits, noise)
    if weak is None:
        return []
    changes = []
    if weak.limited_by == "seeds" or len(seeds) < ENOUGH_SEEDS:
        changes.append(f"--set seeds={','.join(map(str, _more_seeds(seeds)))}")
    too_coarse = weak.limited_by in ("levels", "forecast") or len(trained_levels) + len(forecast_levels) < ENOUGH_LEVELS
    if too_coarse and (added := _levels_near(weak, noise, trained_levels)):
        changes.append(f"--set levels={_listed({*trained_levels, *forecast_levels, *added})}")
        if forecast_levels:
            changes.append(f"--set train_levels={_listed({*trained_levels, *added})}")
    lines = [_why(weak, noise)]
    if changes:
        lines.append(f"Next, run it again with `{' '.join(changes)}`. The runs that are done are kept.")
    return lines


def next_steps_for_one_model(limits: Sequence[Tolerance], noise: Noise) -> list[str]:
    """The same for a forecast from results files."""
    weak = _weakest(limits, noise)
    if weak is None:
        return []
    if weak.limited_by == "images":
        return [_why(weak, noise)]
    levels = _listed({0, *_levels_near(weak, noise, []), weak.highest})
    return [_why(weak, noise), f"Next, train on it: run a sweep with `levels: [{levels}]` and three seeds."]


def _weakest(limits: Sequence[Tolerance], noise: Noise) -> Tolerance | None:
    weak = [tolerance for tolerance in deciding(limits, noise) if tolerance.safe_level is None]
    return min(weak, key=lambda tolerance: tolerance.level, default=None)


def _why(weak: Tolerance, noise: Noise) -> str:
    if weak.low is None and weak.limited_by == "images":
        reason = f"fewer than {FEWEST_IMAGES} test images hold objects. Label more test images"
    elif weak.low is None:
        reason = "one seed cannot tell what the noise costs from the luck of a training"
    else:
        reason = {
            "seeds": "the seeds differ too much for so few of them",
            "images": "the score depends too much on which test images were chosen. Label more test images",
            "levels": "the levels are too far apart to show where the loss begins",
            "forecast": "the forecast is too unsure",
        }[weak.limited_by]
    lacking = ", so there is no acceptance sheet" if noise.moves_shapes else ""
    return f"No level is shown to be safe{lacking}: {reason}."


def _more_seeds(seeds: Sequence[int]) -> list[int]:
    total = ENOUGH_SEEDS if len(seeds) < ENOUGH_SEEDS else len(seeds) + 2
    unused = (seed for seed in count() if seed not in seeds)
    return sorted([*seeds, *islice(unused, total - len(seeds))])


def _levels_near(weak: Tolerance, noise: Noise, tried: Sequence[float]) -> list[float]:
    """Round levels at half, one and two times the tolerance, where none was tried."""
    centre = weak.level or noise.smooth_from
    rounded = {float(f"{factor * centre:.1g}") for factor in (0.5, 1, 2)}
    return sorted(level for level in rounded - set(tried) if noise.smooth_from <= level < weak.highest)


def _listed(levels: Iterable[float]) -> str:
    return ",".join(f"{level:.10g}" for level in sorted(levels))
