"""An audit in words."""

from collections.abc import Mapping
from typing import Any

from noisekit.noise import noise_named


def findings(audit: Mapping[str, Any]) -> list[str]:
    """The first sentence is the headline."""
    lines = [_agreement(audit), _unmatched(audit)]
    if any(audit["unshared_images"]):
        lines.append(
            "Images that only one pass lists were left out: {:,} of the reference, and {:,} of the other.".format(
                *audit["unshared_images"]
            )
        )
    if (nearest := audit["nearest"])["noise"]:
        like = f"{nearest['noise']} noise at {nearest['level']:.3g}{noise_named(nearest['noise']).suffix}"
        lines.append(
            f"The errors are like {like}."
            if nearest["fits"]
            else f"No simple noise fits these errors; the nearest is {like}. Replay noise draws them as they are."
        )
    if cost := audit["cost"]:

        def changes(lost: Mapping[str, float]) -> str:
            own = (
                f"{kind} AP ({ap:.3f}) by {0 - lost[kind]:+.3f}" for kind, ap in cost["clean"].items() if kind in lost
            )
            return " and ".join(own)

        lines.append(f"By forecast, their bias changes {changes(cost['systematic'])}.")
        if own := cost["sweep"]:
            levels = " and ".join(f"{level:g}" for level in own["between"])
            how = f"interpolated between levels {levels}" if own["between"][1:] else f"at level {levels}"
            how += ", by forecast" if own["forecast"] else ", as trained"
            lines.append(f"In the sweep, {own['noise']} {own['level']:.3g} changes {changes(own)}; {how}.")
    if verdict := audit["verdict"]:
        lines.insert(0, f"Against the acceptance sheet: {verdict['outcome']}.")
    return lines


def _agreement(audit: Mapping[str, Any]) -> str:
    if not (box := audit["box"]):
        return "No object of one pass matches one of the same class in the other."
    masks = f", and masks at {audit['mask']['mean_iou']:.3f}" if audit["mask"] else ""
    return (
        f"On {audit['pairs']:,} objects in {audit['images']:,} images, boxes agree at a mean IoU of "
        f"{box['mean_iou']:.3f}{masks}. Box edges lie {abs(box['bias']):.2f} px "
        f"{'inside' if box['bias'] < 0 else 'outside'} the reference's on average, "
        f"with a spread of {box['spread']:.2f} px."
    )


def _unmatched(audit: Mapping[str, Any]) -> str:
    return (
        "Of the reference's {objects:,} objects, {missing:,} are missing and {relabelled:,} are in another class. "
        "The other pass has {extra:,} that it lacks."
    ).format(**audit)
