"""Pass, fail or inconclusive: an audit against a sheet."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from noisekit.analysis.audit.acceptance.bounds import Tally
from noisekit.analysis.audit.acceptance.checks import RISK, Check, Outcome, check_of
from noisekit.analysis.audit.acceptance.faults import Faults, faults_of
from noisekit.analysis.audit.acceptance.ledger import Fate, Ledger
from noisekit.analysis.audit.acceptance.measures import Measure, class_measures, overall_measures
from noisekit.analysis.audit.acceptance.sheet import FEWEST_IMAGES, Sheet
from noisekit.analysis.audit.acceptance.words import listed, raised_limits, reasons_for

FOREIGN = 0.01  # of the objects
BIASES = ("outward", "inward")


class Account(msgspec.Struct, frozen=True):
    objects: int  # in the reference: the sum of the next five
    fine: int
    gross: int
    mask_missing: int
    wrong_class: int
    missing: int
    extra: int


class Verdict(msgspec.Struct, frozen=True):
    outcome: Outcome
    reasons: list[str]  # why it is no pass
    checks: list[Check]  # on all classes together, and then those on one class that did not pass
    account: Account
    by_class: dict[str, Account]
    notes: list[str]


class _Usual(NamedTuple):
    """What a second reference pass measures."""

    measures: list[Measure]
    any_class: Tally | None  # its share of objects with any fault, for a class that it does not hold


def judge(sheet: Sheet, delivery: Ledger, second: Ledger | None = None) -> Verdict:
    """`second` is another careful pass against the same reference. The limits are then on what exceeds its figures."""
    ledger = delivery.of_classes(sheet.classes)
    faults = _faults(ledger, sheet)
    images = len(np.unique(ledger.image))
    usual = None if second is None else _usual(second.of_classes(sheet.classes), sheet)
    checks = _checks(sheet, ledger, faults, usual, images)

    failed = [check for check in checks if check.outcome == "fail"]
    undecided = [check for check in checks if check.outcome == "inconclusive"]
    reasons = reasons_for(failed or undecided) + list(_obstacles(sheet, delivery, ledger, images))
    if usual is not None:
        reasons += _doubts_about(usual)
    outcome: Outcome = "pass"
    if failed:
        outcome = "fail"
    elif reasons:
        outcome = "inconclusive"

    notes = [*raised_limits(checks), *_notes(sheet, ledger)]
    if sheet.sample and images < sheet.sample.images:
        if outcome == "pass":
            notes.append(
                f"On {images:,} images, a fault that spoils whole images, such as a wrong rotation, can go unseen in "
                f"up to {1 - RISK ** (1 / images):.1%} of them."
            )
        elif undecided and not failed:
            notes.append(f"The audit has {images:,} images with objects. The sheet plans for {sheet.sample.images:,}.")
    if (failed or undecided) and second is None:
        notes.append(
            "The reference's own errors count against the delivery. To allow for what two careful passes disagree on, "
            "give another with --second-reference."
        )
    account, by_class = _accounts(ledger, faults)
    return Verdict(outcome, reasons, checks, account, by_class, notes)


def _checks(sheet: Sheet, ledger: Ledger, faults: Faults, usual: _Usual | None, images: int) -> list[Check]:
    overall = overall_measures(ledger, faults, sheet)
    by_class = class_measures(ledger, faults, sheet)
    measures = overall + by_class
    normals = _normals(measures, usual)
    checks = []
    for measure, normal in zip(measures, normals, strict=True):
        # Half of the risk of failing a good delivery goes to the few overall checks, and half to the many classes.
        family = overall if measure.class_name is None else by_class
        check = check_of(measure, normal, RISK / 2 / len(family), enough_images=images >= FEWEST_IMAGES)
        if check.class_name is None or check.outcome != "pass":
            checks.append(check)
    return checks


def _faults(ledger: Ledger, sheet: Sheet) -> Faults:
    """A delivery without masks is one of boxes, unless the sheet asks for masks."""
    return faults_of(ledger, sheet, with_masks=sheet.covers_masks or ledger.has_masks)


def _usual(second: Ledger, sheet: Sheet) -> _Usual:
    faults = faults_of(second, sheet, with_masks=second.has_masks)
    measures = overall_measures(second, faults, sheet) + class_measures(second, faults, sheet)
    return _Usual(measures, Tally.of(faults.any.astype(float), second.image))


def _normals(measures: list[Measure], usual: _Usual | None) -> list[Tally | None]:
    """The second reference pass's tally for each measure. A bias has none, since the reference defines it."""
    if usual is None:
        return [None] * len(measures)
    tallies = {measure.key: measure.tally for measure in usual.measures if measure.name not in BIASES}
    return [tallies.get(measure.key, usual.any_class if measure.class_name else None) for measure in measures]


def _doubts_about(usual: _Usual) -> list[str]:
    """What a second reference's bias is charged would be allowed to the delivery too."""
    biases = [measure for measure in usual.measures if measure.name in BIASES]
    checks = [check_of(measure, None, RISK / len(biases), enough_images=True) for measure in biases]
    failed = [check for check in checks if check.outcome == "fail"]
    if not failed:
        return []
    return [f"The two references disagree on where edges belong, so one of them is biased. {reasons_for(failed)[0]}"]


def _obstacles(sheet: Sheet, delivery: Ledger, covered: Ledger, images: int) -> Iterator[str]:
    """What keeps a delivery from passing, whatever its figures."""
    if len(covered) < len(delivery):
        names = [delivery.classes[label] for label in np.setdiff1d(delivery.label, covered.label)]
        yield (
            f"The sheet's limits were not made for {listed(names)}, so {len(delivery) - len(covered):,} objects were "
            "not judged. Make a sheet that covers them, or leave them out with --only-sheet-classes."
        )
    for kind, size in sheet.uncovered:
        count = int((covered.of_size(size) & np.isfinite(covered.errors[kind].iou)).sum())
        if count:
            yield f"{kind.title()}, {size} objects: there are {count:,}, and the sheet has no limit for them."
    if images < FEWEST_IMAGES:
        yield f"A verdict needs objects in {FEWEST_IMAGES} or more images."
    if not (sheet.allowances or any(row.limits_something for row in sheet.limits)):
        yield "The sheet sets no limits on boxes or masks."


def _accounts(ledger: Ledger, faults: Faults) -> tuple[Account, dict[str, Account]]:
    columns = (faults.gross, faults.mask_missing, faults.wrong_class, faults.missing, faults.extra)
    chosen = (~faults.extra, ~faults.any, *columns)
    counts = np.array([np.bincount(ledger.label[rows], minlength=len(ledger.classes)) for rows in chosen]).T
    by_class = {name: Account(*row.tolist()) for name, row in zip(ledger.classes, counts, strict=True) if row.any()}
    return Account(*counts.sum(axis=0).tolist()), by_class


def _notes(sheet: Sheet, ledger: Ledger) -> Iterator[str]:
    seen = {ledger.classes[label] for label in np.unique(ledger.label[ledger.fate != Fate.EXTRA])}
    unseen = [name for name in sheet.classes or () if name not in seen]
    if unseen:
        yield f"The reference has no object of {listed(unseen)}, so the verdict says nothing of them."
    is_foreign = ~np.isin(ledger.label, ledger.label[ledger.fate != Fate.EXTRA])
    if is_foreign.sum() > FOREIGN * len(ledger):
        names = [ledger.classes[label] for label in np.unique(ledger.label[is_foreign])]
        yield (
            f"{is_foreign.sum():,} of the extra objects are of classes that the reference has none of: "
            f"{listed(names)}. If it did not label those, take them off the sheet's `classes` and add "
            "--only-sheet-classes."
        )
    unlisted = int(np.sum(ledger.fate == Fate.UNLISTED))
    if unlisted:
        yield f"The verdict counts {unlisted:,} objects as missing because the delivery does not list their images."
    strayed = int(np.sum(ledger.fate == Fate.STRAYED))
    if strayed:
        yield (
            f"{strayed:,} objects without a partner have an extra one of their class that overlaps "
            "them or is of their size. The verdict takes each such two for one object that is out of place."
        )
    if ledger.wants_mask.any() and not (sheet.covers_masks or ledger.has_masks):
        yield "The delivery has hardly any masks and the sheet asks for none, so only boxes were judged."
    if sheet.format == 1 and sheet.basis:
        yield (
            "This sheet is from noisekit 0.1.0, which gave an outward tolerance as a limit in both directions, and "
            "named no classes. Run `noisekit report` on its sweep for a safer one."
        )
