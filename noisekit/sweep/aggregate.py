"""The last step: fit and report on whatever results the store holds, and name those that it lacks."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from noisekit.analysis.curve import Result
from noisekit.analysis.finding import caveats, finding
from noisekit.analysis.regression import all_fits
from noisekit.data.pictures import decode_pixels
from noisekit.noise import Draws, add_noise
from noisekit.report import examples
from noisekit.report.page import report_files
from noisekit.report.study import Curves, Study
from noisekit.report.tables import csv_files
from noisekit.store import THREADS, Store
from noisekit.sweep import documents, series, shards
from noisekit.sweep.datasets import Dataset
from noisekit.sweep.execute import score
from noisekit.sweep.paper import beside_paper
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.runs import Failure, Record, RunFolder, states
from noisekit.sweep.schema import SPLITS
from noisekit.sweep.summary import Summary


class Collected(NamedTuple):
    study: Study  # without its examples, and without the change since the previous series
    dataset: Dataset
    results: dict[Run, Result]
    missing: dict[Run, Failure]


def collect(store: Store, plan: Plan, failures: dict[Run, Failure] | None = None) -> Collected:
    """Read a plan's results, scoring stored predictions where the test labels are new."""
    dataset = Dataset.open(store, plan.dataset)
    test = cache(lambda: dataset.labels("test"))
    results, by_boxes, records, missing = {}, [], {}, {}
    for run, state in states(store, plan).items():
        folder = RunFolder(store, plan, run)
        if state.needs_device:
            missing[run] = (failures or {}).get(run) or folder.failure() or Failure("It has not finished.", 1)
            continue
        results[run], records[run] = Result(run.level, run.seed, score(folder, test)), folder.record()
        if plan.paper:
            by_boxes.append(Result(run.level, run.seed, score(folder, test, by_boxes=True)))

    manifest, recipe, scored = dataset.manifest, plan.recipe, list(results.values())
    splits = {name: manifest.splits[name] for name in SPLITS if name in manifest.splits}
    size = f" at {' × '.join(map(str, dict.fromkeys(recipe.image_size)))} px" if recipe.image_size else ""
    study = Study(
        name=plan.name,
        noise=plan.noise,
        recipe=f"the {plan.recipe_name} recipe{size}",
        illustrative=plan.recipe_name == "tiny",
        steps_per_epoch=math.ceil(len(splits["train"].members) / recipe.batch_size),
        kept_step=recipe.kept_step,
        results=scored,
        fits=all_fits(scored, plan.noise, manifest.classes),
        missing={run.label: failure.reason for run, failure in missing.items()},
        curves=[Curves(run.level, run.seed, record.losses, record.scores) for run, record in records.items()],
        size_counts={name: split.size_counts for name, split in splits.items()},
        box_size_counts={name: split.box_size_counts for name, split in splits.items()},
        findings=manifest.findings,
        facts=_facts(plan, dataset, records, size),
        paper=beside_paper(plan, manifest, scored, by_boxes) if plan.paper else None,
    )
    return Collected(study, dataset, results, missing)


def aggregate(
    store: Store, plan: Plan, failures: dict[Run, Failure] | None = None, *, write: bool = True
) -> tuple[Summary, dict[str, bytes]]:
    """The summary, and the files of the plan's folder, which `write` also puts there.

    `failures` explains runs that left no note in the store, such as a killed process.
    """
    study, dataset, results, missing = collect(store, plan, failures)
    study = replace(
        study, examples=_examples(plan, dataset), change=series.change(store, plan, study.results, write=write)
    )
    summary = Summary(
        name=plan.name,
        finding=finding(study.results, plan.noise, study.recipe),
        caveats=caveats(study.results, plan.noise),
        runs=[{**run.fields(), **result.scores} for run, result in results.items()],
        missing=[run.fields() | asdict(failure) for run, failure in missing.items()],
        fits=study.fits,
        forecast=[],
        paper=asdict(study.paper) if study.paper else None,
        report=store.uri(f"{plan.folder}/report/index.html"),
    )
    files = {f"report/{name}": data for name, data in report_files(study).items()} | csv_files(study)
    files["summary.json"] = documents.encode(summary)
    if write:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda name: store.put(f"{plan.folder}/{name}", files[name]), files))
    return summary, files


def _examples(plan: Plan, dataset: Dataset) -> list[examples.Example]:
    labels, stored = dataset.labels("train").labels, dataset.manifest.splits["train"]
    runs = [run for run in plan.runs if run.seed == plan.seeds[0]]
    chosen = []
    for row in examples.choose(labels):
        one, image = labels.take(np.array([row])), int(labels.image[row])
        pixels = decode_pixels(shards.read_member(dataset.store, stored.members[image]), turn=image in stored.turned)
        by_level = {run.level: add_noise(run.make_noise(), one, Draws(run.seed, "train")) for run in runs}
        chosen.append(examples.Example(pixels, by_level))
    return chosen


def _facts(plan: Plan, dataset: Dataset, by_run: dict[Run, Record], size: str) -> dict[str, str]:
    records, timings = (
        by_run.values(),
        list(filter(None, (RunFolder(dataset.store, plan, run).timing() for run in by_run))),
    )
    outside = 1 - sum(each.in_steps for each in timings) / (sum(each.seconds for each in timings) or 1)
    recipe, splits = plan.recipe, dataset.manifest.splits
    optimizer = recipe.optim_wrapper["optimizer"]
    epochs = recipe.steps / math.ceil(len(splits["train"].members) / recipe.batch_size)
    kept = f"; scored at step {recipe.kept_step:,}" if recipe.kept_step < recipe.steps else ""
    facts = {
        "Levels": ", ".join(f"{level:g}" for level in plan.levels) + f" ({plan.noise})",
        "Seeds": ", ".join(map(str, plan.seeds)),
        "Images": ", ".join(f"{len(splits[name].members):,} {name}" for name in SPLITS if name in splits),
        "Detector": plan.detector + ("" if dataset.manifest.masks else ", for boxes only, as the labels are"),
        "Notes": " ".join(plan.recipe_notes),
        "Training": f"{recipe.steps:,} steps of {recipe.batch_size} images ({epochs:.3g} epochs){size}; "
        f"{optimizer['type']} at {optimizer['lr']:g}; {plan.precision}{kept}",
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
    return {name: value for name, value in facts.items() if value}
