"""A verdict's checks in words."""

from collections.abc import Sequence

from noisekit.analysis.audit.acceptance.checks import Check

TITLES = {
    "gross": "objects that are grossly off",
    "mask_missing": "objects that lack their mask",
    "wrong_class": "objects in a wrong class",
    "missing": "missing objects",
    "extra": "extra objects",
    "unmatched": "missing, extra or in a wrong class",
    "faults": "objects with any fault",
    "outward": "outward bias",
    "inward": "inward bias",
    "spread": "spread",
    "mean_iou": "mean IoU",
    "loss": "AP charged",
}
MOST_EXPLAINED = 4  # classes
MOST_LISTED = 8


def listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name) for name in names[:MOST_LISTED])
    return shown if len(names) <= MOST_LISTED else f"{shown} and {len(names) - MOST_LISTED:,} more"


def title_of(check: Check) -> str:
    title = TITLES[check.measure]
    if check.class_name is not None:
        return f"Class {check.class_name!r}, {title}"
    if check.kind is None:
        return title.capitalize()
    if check.measure == "loss":
        return f"{check.kind.title()} {title}"
    return f"{_subject(check)}, {title}"


def _subject(check: Check) -> str:
    shapes = "boxes" if check.kind == "box" else "masks"
    return f"{check.size.title()} {shapes}"


def amount(figure: float | None, measure: str) -> str:
    if figure is None:
        return "–"
    if measure == "mean_iou":
        return f"{figure:.3f}"
    if measure in ("outward", "inward", "spread"):
        return f"{round(figure, 2) + 0:.2f} px"
    return f"{100 * figure:.3g}%" if figure >= 0.0001 else "0%"


def reasons_for(checks: Sequence[Check]) -> list[str]:
    """Why these checks did not pass. Past the first few, classes are only named."""
    overall = [check for check in checks if check.class_name is None]
    by_class = sorted((check for check in checks if check.class_name is not None), key=lambda check: -check.objects)
    reasons = list(dict.fromkeys(_reason(check) for check in overall + by_class[:MOST_EXPLAINED]))
    others = [check.class_name or "" for check in by_class[MOST_EXPLAINED:]]
    if others:
        reasons.append(f"Too many objects are at fault in {listed(others)} as well.")
    return reasons


def raised_limits(checks: Sequence[Check]) -> list[str]:
    """A sentence on what a second reference changed, if it changed anything."""
    raised = [check for check in checks if check.class_name is None and check.normal not in (None, 0, 1)]
    if not raised:
        return []
    limits = "; ".join(f"{title_of(check)}: {amount(check.limit, check.measure)}" for check in raised)
    return [f"With what the second reference disagrees on, these limits applied. {limits}."]


def _reason(check: Check) -> str:
    if check.outcome != "fail" and check.objects < check.needed:
        return f"{_subject(check)}: {check.objects:,} were audited, and {check.needed:,} are needed."
    if check.value is None:
        return f"{title_of(check)}: the audit holds no object to measure this on."
    measured = f"{title_of(check)}: {amount(check.value, check.measure)}"
    limit = amount(check.limit, check.measure)
    if check.measure == "mean_iou":
        is_outside = check.value < check.limit
        outside = f"below the required {limit}"
        doubt = f"but it may be as low as {amount(check.low, check.measure)}, and {limit} is required"
    else:
        is_outside = check.value > check.limit
        outside = f"above the limit of {limit}"
        doubt = f"but it may be as much as {amount(check.high, check.measure)}, and the limit is {limit}"
    if check.outcome == "fail":
        return f"{measured}, {outside}."
    if is_outside:
        return f"{measured}, {outside}, but that may be chance. Audit more images."
    return f"{measured}, {doubt}. Audit more images."
