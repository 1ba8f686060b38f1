"""The last step: fit and report on whatever results the store holds, and name those that it lacks."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from noisekit.analysis.audit.sheet import Sheet, make_sheet
from noisekit.analysis.curve import RunScores
from noisekit.analysis.regression import all_fits
from noisekit.analysis.saturation import saturations
from noisekit.analysis.tolerance import tolerances
from noisekit.data.annotations import Annotations
from noisekit.data.image_files import decode_pixels
from noisekit.datasets import shards
from noisekit.datasets.dataset import Dataset
from noisekit.datasets.schema import SPLITS
from noisekit.noise import Draws, add_noise
from noisekit.report import examples
from noisekit.report.page import report_files
from noisekit.report.sweep_results import Curves, SweepResults
from noisekit.report.tables import csv_files
from noisekit.storage import documents
from noisekit.storage.store import THREADS, Store
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.results import facts, forecasting, paper, series
from noisekit.sweep.results.refinement import refinement
from noisekit.sweep.results.scoring import Scorer
from noisekit.sweep.results.summary import Summary
from noisekit.sweep.run_folder import Failure, RunFolder, states


class Collected(NamedTuple):
    study: SweepResults  # with only what was measured, and fitted to that
    scorer: Scorer
    results: dict[Run, RunScores]  # of both arms
    missing: dict[Run, Failure]

    @property
    def noisy(self) -> dict[Run, RunScores]:
        return {run: result for run, result in self.results.items() if run.arm == "noisy"}


def collect(store: Store, plan: Plan, failures: dict[Run, Failure] | None = None) -> Collected:
    """Read a plan's results, scoring stored predictions where the test labels are new."""
    dataset = Dataset.open(store, plan.dataset)
    scorer, results, records, missing = Scorer(dataset, plan), {}, {}, {}
    for run, state in states(store, plan).items():
        folder = RunFolder(store, plan, run)
        if state.needs_device:
            missing[run] = (failures or {}).get(run) or folder.failure() or Failure("It has not finished.", 1)
        else:
            results[run], records[run] = scorer.result(run), folder.record()

    manifest, recipe = dataset.manifest, plan.recipe
    noisy = {run: result for run, result in results.items() if run.arm == "noisy"}
    splits = {name: manifest.splits[name] for name in SPLITS if name in manifest.splits}
    study = SweepResults(
        name=plan.name,
        noise=plan.noise_at(0),
        recipe=facts.recipe_words(plan),
        illustrative=plan.recipe_name.startswith("tiny"),
        steps_per_epoch=math.ceil(len(splits["train"].members) / recipe.batch_size),
        kept_step=recipe.kept_step,
        results=list(noisy.values()),
        refined=[result for run, result in results.items() if run.arm == "refined"],
        forecast_levels=plan.forecast_levels,
        fits=all_fits(list(noisy.values()), plan.noise, manifest.classes),
        missing={run.label: failure.reason for run, failure in missing.items()},
        curves=[Curves(run.level, run.seed, records[run].losses, records[run].scores) for run in noisy],
        size_counts={name: split.size_counts for name, split in splits.items()},
        box_size_counts={name: split.box_size_counts for name, split in splits.items()},
        findings=manifest.findings,
        facts=facts.facts(plan, dataset, records),
    )
    return Collected(study, scorer, results, missing)


def _concluded(collected: Collected, *, write: bool) -> SweepResults:
    """The study, with all that follows from its results."""
    study, scorer, results, _ = collected
    plan, dataset, noisy = scorer.plan, scorer.dataset, collected.noisy
    forecast_curves, labels = forecasting.forecast_curves(scorer, noisy), dataset.labels("train").labels
    filling = forecast_curves[0].forecasts if forecast_curves and plan.forecast_levels else ()
    study = replace(
        study,
        forecast_curves=forecast_curves,
        saturating=saturations(study.results),
        tolerances=tolerances(study.noise, study.results, filling, plan.keep),
        refinement=refinement(scorer, results, paper.departures_from_baer(plan, dataset.manifest)),
        paper=paper.beside_agnew(scorer, noisy),
        examples=_examples(plan, dataset, labels),
        change=series.change(dataset.store, plan, study.results, write=write),
    )
    return replace(study, sheet=_sheet(study, collected, labels))


def aggregate(
    store: Store, plan: Plan, failures: dict[Run, Failure] | None = None, *, write: bool = True
) -> tuple[Summary, dict[str, bytes]]:
    """The summary, and the files of the plan's folder, which `write` also puts there.

    `failures` explains runs that left no note in the store, such as a killed process.
    """
    collected = collect(store, plan, failures)
    study = _concluded(collected, write=write)
    summary = Summary(
        name=plan.name,
        finding=study.finding,
        conclusions=study.conclusions,
        caveats=study.caveats,
        runs=[{**run.fields(), **result.scores} for run, result in collected.results.items()],
        missing=[run.fields() | asdict(failure) for run, failure in collected.missing.items()],
        fits=_rounded(study.fits),
        saturating=_rounded(study.saturating),
        tolerance=_rounded(study.tolerances),
        forecast=forecasting.rows(plan, study.forecast_curves),
        refinement=_rounded(study.refinement),
        acceptance=msgspec.to_builtins(study.sheet),
        paper=_rounded(study.paper and asdict(study.paper)),
        report=store.uri(f"{plan.folder}/report/index.html"),
    )
    files = {f"report/{name}": data for name, data in report_files(study).items()} | csv_files(study)
    files["summary.json"] = documents.encode(summary)
    if write:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(lambda name: store.put(f"{plan.folder}/{name}", files[name]), files))
        earlier = {f"report/{name}" for name in store.list(f"{plan.folder}/report")} | {"forecast.csv"}
        store.delete(f"{plan.folder}/{name}" for name in earlier - files.keys())
    return summary, files


def _rounded(figures: Any) -> Any:
    """Linear algebra's last digits vary with the machine, and the same runs should give the same summary."""
    return json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 10))


def _sheet(study: SweepResults, collected: Collected, labels: Annotations) -> Sheet | None:
    plan, noise = collected.scorer.plan, study.noise
    if not (study.tolerances and noise.moves_shapes):
        return None
    clean = next(run for run in collected.noisy if run.level == 0)
    biases = [] if noise.systematic else forecasting.bias_tolerances(collected.scorer, clean)
    basis = f"The sweep {plan.name}: {plan.noise} noise, {study.recipe}, keeping {100 * plan.keep:g}% of the clean AP."
    basis += f" {len(study.missing)} of its runs have no result." if study.missing else ""
    return make_sheet(labels, plan.noise_at, study.tolerances, biases, basis)


def _examples(plan: Plan, dataset: Dataset, labels: Annotations) -> list[examples.Example]:
    stored, draws, chosen = dataset.manifest.splits["train"], Draws(plan.seeds[0], "train"), []
    untrusted = labels.take(~np.isin(labels.image, plan.trusted_images))
    for row in examples.choose(untrusted) if plan.noise_at(0).moves_shapes else ():
        one, image = untrusted.take(np.array([row])), int(untrusted.image[row])
        pixels = decode_pixels(shards.read_member(dataset.store, stored.members[image]), turn=image in stored.turned)
        levels = sorted([*plan.levels, *plan.forecast_levels])
        chosen.append(
            examples.Example(pixels, {level: add_noise(plan.noise_at(level), one, draws) for level in levels})
        )
    return chosen
