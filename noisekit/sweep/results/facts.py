"""What was run, and on what, in words."""

import math
from collections.abc import Iterable, Mapping

from noisekit.datasets.dataset import Dataset
from noisekit.datasets.schema import SPLITS
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.run_folder import Record, RunFolder


def recipe_words(plan: Plan) -> str:
    return f"the {plan.recipe_name} recipe{_at_size(plan)}"


def steps_per_epoch(plan: Plan, dataset: Dataset) -> int:
    return math.ceil(len(dataset.manifest.splits["train"].members) / plan.recipe.batch_size)


def facts(plan: Plan, dataset: Dataset, records: Mapping[Run, Record]) -> dict[str, str]:
    """By heading, leaving out those with nothing to say."""
    splits = dataset.manifest.splits
    annotators = getattr(plan.noise_at(0), "annotators", ())
    hardware = {f"{record.device}, {record.threads} CPU thread(s) a run" for record in records.values()}
    software = {f"{name} {version}" for record in records.values() for name, version in record.versions.items()}
    by_heading = {
        "Levels": f"{_listed(plan.levels)} ({plan.noise})",
        "Forecast": _listed(plan.forecast_levels),
        "Annotators": "; ".join(f"{each.noise} {each.level:g}, share {each.share:g}" for each in annotators),
        "Seeds": ", ".join(map(str, plan.seeds)),
        "Images": ", ".join(f"{len(splits[name].members):,} {name}" for name in SPLITS if name in splits),
        "Detector": plan.detector + ("" if dataset.manifest.masks else ", for boxes only, as the labels are"),
        "Notes": " ".join(plan.recipe_notes),
        "Training": _training(plan, dataset),
        "Refiner": plan.refining.trainer.description if plan.refining else "",
        "Hardware": "; ".join(sorted(hardware)),
        "Software": ", ".join(sorted(software)),
        "Time": _time(plan, dataset, records),
        "Last run": max((record.finished for record in records.values()), default=""),
        "Dataset": plan.dataset,
        "Plan": plan.key,
    }
    return {heading: text for heading, text in by_heading.items() if text}


def _listed(levels: Iterable[float]) -> str:
    return ", ".join(f"{level:g}" for level in levels)


def _at_size(plan: Plan) -> str:
    size = plan.recipe.image_size
    if not size:
        return ""
    distinct_sides = dict.fromkeys(size)
    return f" at {' × '.join(map(str, distinct_sides))} px"


def _training(plan: Plan, dataset: Dataset) -> str:
    recipe = plan.recipe
    epochs = recipe.steps / steps_per_epoch(plan, dataset)
    parts = [
        f"{recipe.steps:,} steps of {recipe.batch_size} images ({epochs:.3g} epochs){_at_size(plan)}",
        recipe.optimizer,
        plan.precision,
    ]
    if recipe.kept_step < recipe.steps:
        parts.append(f"scored at step {recipe.kept_step:,}")
    return "; ".join(parts)


def _time(plan: Plan, dataset: Dataset, records: Mapping[Run, Record]) -> str:
    minutes = sum(record.train_seconds for record in records.values()) / 60
    text = f"{minutes:,.1f} minutes of training steps in all"
    stored_timings = [RunFolder(dataset.store, plan, run).timing() for run in records]
    timings = [timing for timing in stored_timings if timing]
    if not timings:
        return text
    in_steps = sum(timing.in_steps for timing in timings)
    in_all = sum(timing.seconds for timing in timings)
    share_outside = 1 - in_steps / (in_all or 1)
    return f"{text}; {share_outside:.0%} of a run was spent outside them"
