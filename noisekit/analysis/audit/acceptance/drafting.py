"""Drawing up a sheet, from what a model can bear and from labels like those to be delivered."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np

from noisekit.analysis.audit.acceptance.faults import MOST_CHARGED, charges, class_weights
from noisekit.analysis.audit.acceptance.ledger import Ledger, ShapeErrors
from noisekit.analysis.audit.acceptance.measures import LEAST_LIMIT
from noisekit.analysis.audit.acceptance.mock_deliveries import at_half, flawless_of
from noisekit.analysis.audit.acceptance.sample_size import sample_for
from noisekit.analysis.audit.acceptance.sheet import MASK_MISSING, Allowance, Limits, Rates, Shape, Sheet, Size
from noisekit.analysis.audit.pairs import Pairs
from noisekit.analysis.audit.shared_images import audited_objects
from noisekit.analysis.tolerance import Tolerance, deciding
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Ints
from noisekit.evaluate.kinds import KIND_TABLE
from noisekit.noise import Draws, Noise, add_noise

# Rates that a forecast cannot price, so these are conventions.
WRONG_CLASS = 0.02
MISSING = 0.03
EXTRA = 0.03
PER_CLASS = 0.2
MOST_GROSS = 0.01
GROSS_PART = 0.4  # of an allowance, which gross errors use up at their limit
PARTS = (0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2)  # of the error that uses up an allowance, for the limits in pixels
CHARGED_AT_HALF = 0.55
RARE_SIZE = (
    0.1  # of the objects: to prove a limit on fewer would take too many images, so only the allowance holds them
)
MOST_OBJECTS = 20_000
MOST_NOISED = 2000


def for_shapes_moved(allowances: Sequence[Allowance], noise: Noise) -> list[Allowance]:
    """A study of boxes alone says nothing of masks."""
    return [allowance for allowance in allowances if KIND_TABLE[allowance.kind].field in noise.changes]


def safe_noises(limits: Sequence[Tolerance], noise: Noise) -> dict[Shape, Noise]:
    """For each kind of shape, the most noise that training showed to be safe, where it showed that more may not be.

    Noise on boxes alone can cost mask AP too, so the tolerance of a kind that is not moved holds for those that are.
    """
    moved = deciding(limits, noise)
    unmoved = [tolerance for tolerance in limits if tolerance.is_overall and tolerance not in moved]
    noises: dict[Shape, Noise] = {}
    for tolerance in moved:
        level = min(each.safe_level or each.highest for each in (tolerance, *unmoved))
        if level < tolerance.highest:
            noises[tolerance.kind] = noise.at(level)
    return noises


def make_sheet(
    labels: Annotations,
    classes: Sequence[str],
    allowances: Sequence[Allowance],
    trained: Mapping[Shape, Noise],
    basis: str,
) -> Sheet | None:
    """None without an allowance. `trained` is from `safe_noises`."""
    objects = _some_objects(labels, classes)
    allowances = [allowance for allowance in allowances if allowance.kind == "box" or objects.is_segmented]
    if not (len(objects) and allowances):
        return None
    tightened = [_tightened(allowance, objects, trained.get(allowance.kind)) for allowance in allowances]
    with_masks = any(allowance.kind == "mask" for allowance in allowances)
    flawless, images = flawless_of(objects if with_masks else objects.without_masks())

    notes = [
        "The limits are on errors against labels as good as those that the model was trained on. Pixels are those of "
        "the original images.",
        "What edges may cost is from a forecast: the model's predictions were moved outward, and inward, until it had "
        "lost the allowance. A forecast does not see what errors cost by making learning harder.",
        "The limits on missing and extra objects, wrong classes and absent masks are conventions. The allowance "
        "covers these only where one class loses many of its objects.",
    ]
    if tightened != allowances:
        notes.append("Training on noise lost more than the forecast allows for, so the limits were tightened to match.")
    sheet = Sheet(
        limits=[],
        unmatched=round(WRONG_CLASS + MISSING + EXTRA, 10),
        rates=Rates(
            gross=min(MOST_GROSS, round(GROSS_PART * allowances[0].loss / MOST_CHARGED, 10)),
            mask_missing=MASK_MISSING if with_masks else None,
            wrong_class=WRONG_CLASS,
            missing=MISSING,
            extra=EXTRA,
            per_class=PER_CLASS,
        ),
        allowances=tightened,
        classes=list(classes),
        basis=basis,
        notes=notes,
    )
    limits = [row for allowance in tightened for row in _loosest_limits(sheet, allowance, flawless)]
    sheet = msgspec.structs.replace(sheet, limits=limits)
    return msgspec.structs.replace(sheet, sample=sample_for(sheet, flawless, images))


def _some_objects(labels: Annotations, classes: Sequence[str]) -> Annotations:
    """Those that an audit would judge, in whole images."""
    objects = audited_objects(labels).with_classes(classes)
    order = np.random.RandomState(0).permutation(len(objects.images))
    return objects.with_images(order * len(objects) < MOST_OBJECTS * len(objects.images))


def _mean_charge(errors: ShapeErrors, label: Ints, allowance: Allowance) -> float:
    paired = np.isfinite(errors.iou)
    return float(np.average(charges(errors, allowance)[paired], weights=class_weights(label[paired])))


def _tightened(allowance: Allowance, objects: Annotations, noise: Noise | None) -> Allowance:
    """Until that noise is charged the whole allowance."""
    if noise is None:
        return allowance
    some = objects.take(objects.has_mask) if allowance.kind == "mask" else objects.without_masks()
    some = some.take(np.arange(0, len(some), len(some) // MOST_NOISED + 1))
    noised = add_noise(noise, some, Draws(0, "sheet"))
    pairs = Pairs(some.take(np.isin(some.position, noised.position)), noised)
    errors = ShapeErrors.of(pairs, allowance.kind)
    if not errors.gaps.any():
        return allowance
    tightened = allowance
    while _mean_charge(errors, pairs.first.label, tightened) < allowance.loss and tightened.inward > 1e-6:
        tightened = msgspec.structs.replace(
            tightened,
            outward=float(f"{0.97 * tightened.outward:.3g}"),
            inward=float(f"{0.97 * tightened.inward:.3g}"),
        )
    return tightened


def _loosest_limits(sheet: Sheet, allowance: Allowance, flawless: Ledger) -> list[Limits]:
    """At half of which, and of the sheet's rates, a delivery is charged about half of the allowance."""
    for part in PARTS:
        trial = msgspec.structs.replace(sheet, limits=list(_limits(allowance, flawless, part)))
        deliveries = (at_half(trial, flawless, outward=outward) for outward in (True, False))
        charged = max(_mean_charge(ledger.errors[allowance.kind], ledger.label, allowance) for ledger in deliveries)
        if charged <= CHARGED_AT_HALF * allowance.loss:
            break
    return trial.limits


def _limits(allowance: Allowance, flawless: Ledger, part: float) -> Iterator[Limits]:
    errors = flawless.errors[allowance.kind]
    drawn = np.isfinite(errors.iou)
    sizes: tuple[Size, ...] = ("small", "medium", "large")
    for size in sizes:
        chosen = drawn & flawless.of_size(size)
        if chosen.sum() < RARE_SIZE * drawn.sum():
            continue
        # An error in pixels is charged by the inverse of the side, so this is the mean that counts.
        side = 1 / float(np.mean(1 / np.maximum(errors.sides[chosen], allowance.least_side)))
        outward = max(round(part * allowance.outward * side, 2), LEAST_LIMIT)
        inward = max(round(part * allowance.inward * side, 2), LEAST_LIMIT)
        yield Limits(allowance.kind, size, outward=outward, inward=inward, spread=min(outward, inward))
