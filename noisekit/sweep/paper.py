"""A sweep beside the paper's experiment of the same dataset and noise."""

from collections.abc import Sequence

from noisekit.analysis import published
from noisekit.analysis.curve import Result
from noisekit.report.study import Paper
from noisekit.sweep.datasets import Manifest
from noisekit.sweep.plan import Plan
from noisekit.train.recipes import RecipeOptions, flatten

RECIPE_PARTS = {
    "model": "model",
    "image size": "test_pipeline",
    "batch size": "batch_size",
    "optimizer": "optim_wrapper",
    "length": "steps",
    "scored epoch": "kept_step",
}


def beside_paper(plan: Plan, manifest: Manifest, results: Sequence[Result], by_boxes: Sequence[Result]) -> Paper:
    """`by_boxes` are the same runs, with the test objects sized by their boxes."""
    assert plan.paper
    sized = [
        row for row in published.compare(by_boxes, plan.paper, plan.noise) if row["metric"][:3] in ("APs", "APm", "APl")
    ]
    return Paper(
        dataset=plan.paper,
        departures=_departures(plan, manifest),
        losses=published.losses(results, plan.paper, plan.noise),
        fits=published.compare(results, plan.paper, plan.noise),
        fits_by_box_area=sized,
    )


def _departures(plan: Plan, manifest: Manifest) -> list[str]:
    assert plan.paper
    found, images = [], {name: len(split.members) for name, split in manifest.splits.items()}
    options = RecipeOptions(name="paper", score_epoch=published.SCORED_EPOCH[plan.paper])
    theirs = flatten(options, classes=len(manifest.classes), masks=True, images=images["train"]).model_dump(mode="json")
    if other := [words for words, key in RECIPE_PARTS.items() if plan.flat_recipe[key] != theirs[key]]:
        found.append(f"The recipe is not the paper's. It differs in: {', '.join(other)}.")
    if plan.precision != "fp32":
        found.append(f"Training used {plan.precision}. The paper mentions no mixed precision.")
    for split, count in published.IMAGES[plan.paper].items():
        if images.get(split, 0) != count:
            found.append(f"There are {images.get(split, 0):,} {split} images, and the paper had {count:,}.")
    classes = {row["class_name"] for row in published.table("objects") if row["dataset"] == plan.paper}
    if set(manifest.classes) != classes:
        found.append("The classes are not the paper's.")
    if plan.levels != list(levels := published.LEVELS[plan.noise]):
        found.append(f"The levels are not the paper's, which are each whole number from 0 to {levels[-1]}.")
    return found
