"""A sweep beside the published experiment of the same dataset and noise."""

from collections.abc import Mapping

from noisekit.analysis import refinement
from noisekit.analysis.curve import RunScores
from noisekit.analysis.papers import agnew
from noisekit.datasets.dataset import Manifest
from noisekit.report.sweep_results import Paper
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.results.scoring import Scorer
from noisekit.trainers.contract import DataShape
from noisekit.trainers.registry import RecipeSection


def beside_agnew(scorer: Scorer, by_run: Mapping[Run, RunScores]) -> Paper | None:
    plan, manifest, results = scorer.plan, scorer.dataset.manifest, list(by_run.values())
    if not plan.paper or plan.paper == "voc":
        return None
    recipe = RecipeSection(name="paper", score_epoch=agnew.SCORED_EPOCH[plan.paper])
    departures = _departures(plan, manifest, recipe, agnew.IMAGES[plan.paper])
    if set(manifest.classes) != {row["class_name"] for row in agnew.table("objects") if row["dataset"] == plan.paper}:
        departures.append("The classes are not the paper's.")
    if plan.levels != list(levels := agnew.LEVELS[plan.noise]):
        departures.append(f"The levels are not the paper's, which are each whole number from 0 to {levels[-1]}.")
    by_boxes = [RunScores(run.level, run.seed, scorer.scores(run, by_boxes=True)) for run in by_run]
    sized = [
        row for row in agnew.compare(by_boxes, plan.paper, plan.noise) if row["metric"][:3] in ("APs", "APm", "APl")
    ]
    return Paper(
        dataset=plan.paper,
        departures=departures,
        losses=agnew.losses(results, plan.paper, plan.noise),
        fits=agnew.compare(results, plan.paper, plan.noise),
        fits_by_box_area=sized,
    )


def departures_from_baer(plan: Plan, manifest: Manifest) -> list[str] | None:
    if not (plan.paper == "voc" and plan.refining):
        return None
    found = _departures(plan, manifest, RecipeSection(name="cascade"), refinement.IMAGES)
    if plan.refining.trainer.name != "paper":
        found.append("The refiner is not the paper's.")
    if plan.refining.weigh:
        found.append("Boxes that seem good were left alone. The paper moves every box, as `refine.weigh: false` does.")
    return found


def _departures(plan: Plan, manifest: Manifest, recipe: RecipeSection, sizes: Mapping[str, int]) -> list[str]:
    found, images = [], {name: len(split.members) for name, split in manifest.splits.items()}
    theirs = recipe.for_data(DataShape(classes=len(manifest.classes), masks=True, images=images["train"]))
    if other := plan.trainer.differences(theirs):
        found.append(f"The recipe is not the paper's. It differs in: {', '.join(other)}.")
    if plan.precision != "fp32":
        found.append(f"Training used {plan.precision}. The paper mentions no mixed precision.")
    for split, count in sizes.items():
        if images.get(split, 0) != count:
            found.append(f"There are {images.get(split, 0):,} {split} images, and the paper had {count:,}.")
    return found
