"""Another careful pass, whose disagreement with the reference is allowed for. A poor one would excuse anything."""

import numpy as np

from noisekit.analysis.audit.acceptance.ledger import Fate, Ledger, ledger_of
from noisekit.analysis.audit.acceptance.sheet import FEWEST_IMAGES
from noisekit.analysis.audit.acceptance.words import listed
from noisekit.analysis.audit.pairs import Comparison
from noisekit.data.coco import CocoFile
from noisekit.errors import InputError

LEAST_AGREEMENT = 0.5
HARD_TO_OVERLOOK = 3  # objects in an image
MOST_OVERLOOKED = 0.05  # of such images


def require_independent(second: CocoFile, delivery: CocoFile, reference: CocoFile) -> None:
    boxes, delivered, true = (set(map(tuple, file.labels.boxes.tolist())) for file in (second, delivery, reference))
    if boxes == delivered != true or len((boxes & delivered) - true) > len(boxes) / 2:
        raise InputError(
            f"{second.name} has the boxes of {delivery.name}. A delivery cannot be its own second reference, as it "
            "would always pass. Give another pass."
        )


def second_reference_ledger(comparison: Comparison, name: str) -> Ledger:
    """On just the images that the pass lists."""
    ledger = ledger_of(comparison)
    ledger = ledger.take(ledger.fate != Fate.UNLISTED)
    images = len(np.unique(ledger.image))
    if images < FEWEST_IMAGES:
        raise InputError(
            f"{name} shares {images} images with objects with the reference. "
            f"A second reference needs {FEWEST_IMAGES} or more."
        )
    agreeing = np.mean(ledger.fate == Fate.PAIRED)
    if agreeing < LEAST_AGREEMENT:
        raise InputError(
            f"{name} and the reference agree on only {agreeing:.0%} of their objects, so nearly any delivery would "
            "look normal. Check that both label the same classes, in every image that they list."
        )
    _require_every_image(ledger, name)
    _require_every_class(ledger, name)
    return ledger


def _require_every_image(ledger: Ledger, name: str) -> None:
    objects = np.bincount(ledger.image)
    is_full = objects >= HARD_TO_OVERLOOK
    is_untouched = is_full & (np.bincount(ledger.image, ledger.fate == Fate.MISSING) == objects)
    if is_untouched.sum() > max(1, MOST_OVERLOOKED * is_full.sum()):
        raise InputError(
            f"{name} has no object in {is_untouched.sum():,} images where the reference has several, so missing "
            "objects would look normal. Remove the images that it did not label from its list."
        )


def _require_every_class(ledger: Ledger, name: str) -> None:
    lacking = []
    for label in np.setdiff1d(ledger.label, ledger.label[np.isin(ledger.fate, (Fate.PAIRED, Fate.STRAYED))]):
        if len(np.unique(ledger.image[ledger.label == label])) >= FEWEST_IMAGES:
            lacking.append(ledger.classes[label])
    if lacking:
        raise InputError(
            f"{name} and the reference agree on no object of {listed(lacking)}, so a delivery without those would "
            "look normal. Have both label the same classes, under the same names."
        )
