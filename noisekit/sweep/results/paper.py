"""A sweep beside the published experiment of the same dataset and noise."""

from collections.abc import Mapping

from noisekit.analysis.curve import RunScores
from noisekit.analysis.papers import agnew, baer
from noisekit.analysis.tolerance import SIZE_METRICS
from noisekit.datasets.dataset import Manifest
from noisekit.report.sweep_results import Paper
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.results.scoring import Scorer
from noisekit.trainers.contract import DataShape
from noisekit.trainers.registry import RecipeSection


def beside_agnew(scorer: Scorer, by_run: Mapping[Run, RunScores]) -> Paper | None:
    plan = scorer.plan
    if not plan.paper or plan.paper == "voc":
        return None
    results = list(by_run.values())
    sized_by_boxes = [RunScores(run.level, run.seed, scorer.scores(run, by_boxes=True)) for run in by_run]
    fits_by_box_area = agnew.compare(sized_by_boxes, plan.paper, plan.noise)
    size_metrics = tuple(SIZE_METRICS.values())
    return Paper(
        dataset=plan.paper,
        departures=_departures_from_agnew(plan, scorer.dataset.manifest, plan.paper),
        losses=agnew.losses(results, plan.paper, plan.noise),
        fits=agnew.compare(results, plan.paper, plan.noise),
        fits_by_box_area=[fit for fit in fits_by_box_area if fit.metric.startswith(size_metrics)],
    )


def _departures_from_agnew(plan: Plan, manifest: Manifest, dataset: str) -> list[str]:
    recipe = RecipeSection(name="paper", score_epoch=agnew.SCORED_EPOCH[dataset])
    departures = _departures(plan, manifest, recipe, agnew.IMAGES[dataset])
    classes = {row["class_name"] for row in agnew.table("objects") if row["dataset"] == dataset}
    if set(manifest.classes) != classes:
        departures.append("The classes are not the paper's.")
    levels = list(agnew.LEVELS[plan.noise])
    if plan.levels != levels:
        departures.append(f"The levels are not the paper's, which are each whole number from 0 to {levels[-1]}.")
    return departures


def departures_from_baer(plan: Plan, manifest: Manifest) -> list[str] | None:
    if not (plan.paper == "voc" and plan.refining):
        return None
    departures = _departures(plan, manifest, RecipeSection(name="cascade"), baer.IMAGES)
    if plan.refining.trainer.name != "paper":
        departures.append("The refiner is not the paper's.")
    if plan.refining.weigh:
        departures.append(
            "Boxes that seem good were left alone. The paper moves every box, as `refine.weigh: false` does."
        )
    return departures


def _departures(plan: Plan, manifest: Manifest, recipe: RecipeSection, sizes: Mapping[str, int]) -> list[str]:
    departures = []
    images = {name: len(split.members) for name, split in manifest.splits.items()}
    theirs = recipe.for_data(DataShape(classes=len(manifest.classes), masks=True, images=images["train"]))
    if differences := plan.trainer.differences(theirs):
        departures.append(f"The recipe is not the paper's. It differs in: {', '.join(differences)}.")
    if plan.precision != "fp32":
        departures.append(f"Training used {plan.precision}. The paper mentions no mixed precision.")
    for split, count in sizes.items():
        if images.get(split, 0) != count:
            departures.append(f"There are {images.get(split, 0):,} {split} images, and the paper had {count:,}.")
    return departures
