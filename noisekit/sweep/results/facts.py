"""What was run, and on what, in words."""

import math
from collections.abc import Mapping

from noisekit.datasets.dataset import Dataset
from noisekit.datasets.schema import SPLITS
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.run_folder import Record, RunFolder


def _size(plan: Plan) -> str:
    size = plan.recipe.image_size
    return f" at {' × '.join(map(str, dict.fromkeys(size)))} px" if size else ""


def recipe_words(plan: Plan) -> str:
    return f"the {plan.recipe_name} recipe{_size(plan)}"


def _listed(levels: list[float]) -> str:
    return ", ".join(f"{level:g}" for level in levels)


def facts(plan: Plan, dataset: Dataset, by_run: Mapping[Run, Record]) -> dict[str, str]:
    records = by_run.values()
    timings = list(filter(None, (RunFolder(dataset.store, plan, run).timing() for run in by_run)))
    outside = 1 - sum(each.in_steps for each in timings) / (sum(each.seconds for each in timings) or 1)
    recipe, splits = plan.recipe, dataset.manifest.splits
    epochs = recipe.steps / math.ceil(len(splits["train"].members) / recipe.batch_size)
    kept = f"; scored at step {recipe.kept_step:,}" if recipe.kept_step < recipe.steps else ""
    found = {
        "Levels": f"{_listed(plan.levels)} ({plan.noise})",
        "Forecast": _listed(plan.forecast_levels),
        "Annotators": "; ".join(
            f"{each.noise} {each.level:g}, share {each.share:g}" for each in getattr(plan.noise_at(0), "annotators", ())
        ),
        "Seeds": ", ".join(map(str, plan.seeds)),
        "Images": ", ".join(f"{len(splits[name].members):,} {name}" for name in SPLITS if name in splits),
        "Detector": plan.detector + ("" if dataset.manifest.masks else ", for boxes only, as the labels are"),
        "Notes": " ".join(plan.recipe_notes),
        "Training": f"{recipe.steps:,} steps of {recipe.batch_size} images ({epochs:.3g} epochs){_size(plan)}; "
        f"{recipe.optimizer}; {plan.precision}{kept}",
        "Refiner": plan.refining.trainer.description if plan.refining else "",
        "Hardware": "; ".join(sorted({f"{each.device}, {each.threads} CPU thread(s) a run" for each in records})),
        "Software": ", ".join(
            sorted({f"{name} {version}" for each in records for name, version in each.versions.items()})
        ),
        "Time": f"{sum(each.train_seconds for each in records) / 60:,.1f} minutes of training steps in all"
        + (f"; {outside:.0%} of a run was spent outside them" if timings else ""),
        "Last run": max((each.finished for each in records), default=""),
        "Dataset": plan.dataset,
        "Plan": plan.key,
    }
    return {name: value for name, value in found.items() if value}
