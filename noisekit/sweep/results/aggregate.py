"""The last step: fit and report on whatever results the store holds, and name those that it lacks."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from noisekit.analysis.audit.acceptance.drafting import for_shapes_moved, make_sheet, safe_noises
from noisekit.analysis.audit.acceptance.sheet import Sheet
from noisekit.analysis.curve import RunScores
from noisekit.analysis.forecast import filling_curve
from noisekit.analysis.pixels import mixed_sizes, specks
from noisekit.analysis.regression import all_fits
from noisekit.analysis.saturation import saturations
from noisekit.analysis.tolerance import Tolerance, carries_sheet, tolerances
from noisekit.data.annotations import Annotations
from noisekit.data.image_files import decode_pixels
from noisekit.datasets import shards
from noisekit.datasets.dataset import Dataset
from noisekit.datasets.schema import SPLITS
from noisekit.evaluate import bootstrap
from noisekit.noise import Draws, add_noise
from noisekit.report import examples
from noisekit.report.page import report_files
from noisekit.report.sweep_results import SweepResults, TrainingCurves
from noisekit.report.tables import csv_files
from noisekit.storage import documents
from noisekit.storage.store import THREADS, Store
from noisekit.sweep.plan import Plan, Run
from noisekit.sweep.results import facts, forecasting, paper, series
from noisekit.sweep.results.refinement import refinement
from noisekit.sweep.results.scoring import Scorer
from noisekit.sweep.results.summary import MissingRow, RunRow, Summary
from noisekit.sweep.run_folder import Failure, Record, RunFolder, states

FITTED_DECIMALS = 10
UNFINISHED = Failure("It has not finished.", 1)


class Collected(NamedTuple):
    study: SweepResults  # with only what was measured, and fitted to that
    scorer: Scorer
    results: dict[Run, RunScores]  # of both arms
    noisy: dict[Run, RunScores]  # of the arm without refinement
    missing: dict[Run, Failure]


def aggregate(
    store: Store, plan: Plan, failures: dict[Run, Failure] | None = None, *, write: bool = True
) -> tuple[Summary, dict[str, bytes]]:
    """The summary, and the files of the plan's folder, which `write` also puts there.

    `failures` explains runs that left no note in the store, such as a killed process.
    """
    collected = collect(store, plan, failures)
    sweep = _concluded(collected, write=write)
    summary = _summary(sweep, collected, store.uri(f"{plan.folder}/report/index.html"))
    files = {f"report/{name}": data for name, data in report_files(sweep).items()}
    files |= csv_files(sweep)
    files["summary.json"] = documents.encode(summary)
    if write:
        _replace_report(store, plan, files)
    return summary, files


def collect(store: Store, plan: Plan, failures: dict[Run, Failure] | None = None) -> Collected:
    """Read a plan's results, scoring stored predictions where the test labels are new."""
    dataset = Dataset.open(store, plan.dataset)
    scorer = Scorer(dataset, plan)
    widening = bootstrap.widening(scorer.test.labels)
    failures = failures or {}
    results = {}
    records = {}
    missing = {}
    for run, state in states(store, plan).items():
        folder = RunFolder(store, plan, run)
        if state.needs_device:
            missing[run] = failures.get(run) or folder.failure() or UNFINISHED
        else:
            results[run] = scorer.result(run).widened(widening)
            records[run] = folder.record()
    noisy = {run: result for run, result in results.items() if run.arm == "noisy"}
    refined = [result for run, result in results.items() if run.arm == "refined"]
    measured = _measured(scorer, noisy, refined, records, missing)
    return Collected(measured, scorer, results, noisy, missing)


def _measured(
    scorer: Scorer,
    noisy: Mapping[Run, RunScores],
    refined: list[RunScores],
    records: Mapping[Run, Record],
    missing: Mapping[Run, Failure],
) -> SweepResults:
    plan = scorer.plan
    dataset = scorer.dataset
    noise = plan.noise_at(0)
    manifest = dataset.manifest
    splits = {name: manifest.splits[name] for name in SPLITS if name in manifest.splits}
    results = list(noisy.values())
    return SweepResults(
        name=plan.name,
        noise=noise,
        recipe=facts.recipe_words(plan),
        illustrative=plan.recipe_name.startswith("tiny"),
        steps_per_epoch=facts.steps_per_epoch(plan, dataset),
        kept_step=plan.recipe.kept_step,
        results=results,
        refined=refined,
        forecast_levels=plan.forecast_levels,
        fits=all_fits(results, plan.noise, manifest.classes),
        missing={run.label: failure.reason for run, failure in missing.items()},
        curves=[TrainingCurves(run.level, run.seed, records[run].losses, records[run].scores) for run in noisy],
        size_counts={name: split.size_counts for name, split in splits.items()},
        box_size_counts={name: split.box_size_counts for name, split in splits.items()},
        findings=manifest.findings,
        size_caveats=mixed_sizes(scorer.test.labels, noise) + specks(scorer.test.labels, plan.recipe.image_size),
        facts=facts.facts(plan, dataset, records),
    )


def _concluded(collected: Collected, *, write: bool) -> SweepResults:
    """What was measured, with all that follows from it."""
    measured = collected.study
    scorer = collected.scorer
    plan = scorer.plan
    dataset = scorer.dataset
    forecast_curves = forecasting.forecast_curves(scorer, collected.noisy)
    train_labels = dataset.labels("train").labels
    filling = filling_curve(forecast_curves, plan.forecast_levels)
    limits = tolerances(measured.noise, measured.results, filling.forecasts, plan.keep)
    return replace(
        measured,
        forecast_curves=forecast_curves,
        saturating=saturations(measured.results),
        tolerances=limits,
        refinement=refinement(scorer, collected.results, paper.departures_from_baer(plan, dataset.manifest)),
        paper=paper.beside_agnew(scorer, collected.noisy),
        examples=_examples(plan, dataset, train_labels),
        change=series.change(dataset.store, plan, measured.results, write=write),
        sheet=_sheet(collected, limits, train_labels),
    )


def _sheet(collected: Collected, limits: list[Tolerance], labels: Annotations) -> Sheet | None:
    plan = collected.scorer.plan
    sweep = collected.study
    if not carries_sheet(limits, sweep.noise):
        return None
    clean = next(run for run in collected.noisy if run.level == 0)
    allowances = for_shapes_moved(forecasting.allowances(collected.scorer, clean), sweep.noise)
    basis = f"The sweep {plan.name}: {plan.noise} noise, {sweep.recipe}, keeping {100 * plan.keep:g}% of the clean AP."
    if sweep.missing:
        basis += f" {len(sweep.missing)} of its runs have no result."
    return make_sheet(labels, labels.classes, allowances, safe_noises(limits, sweep.noise), basis)


def _examples(plan: Plan, dataset: Dataset, labels: Annotations) -> list[examples.Example]:
    """Typical training objects, as the first seed's noise leaves them at each level."""
    if not plan.noise_at(0).moves_shapes:
        return []
    stored = dataset.manifest.splits["train"]
    draws = Draws(plan.seeds[0], "train")
    levels = sorted([*plan.levels, *plan.forecast_levels])
    untrusted = labels.take(~np.isin(labels.image, plan.trusted_images))
    chosen = []
    for row in examples.choose(untrusted):
        clean = untrusted.take(np.array([row]))
        image = int(untrusted.image[row])
        pixels = decode_pixels(shards.read_member(dataset.store, stored.members[image]), turn=image in stored.turned)
        by_level = {level: add_noise(plan.noise_at(level), clean, draws) for level in levels}
        chosen.append(examples.Example(pixels, by_level))
    return chosen


def _summary(sweep: SweepResults, collected: Collected, report: str) -> Summary:
    return Summary(
        name=sweep.name,
        finding=sweep.finding,
        conclusions=sweep.conclusions,
        caveats=sweep.caveats,
        runs=[RunRow(**run.fields(), **result.scores) for run, result in collected.results.items()],
        missing=[
            MissingRow(**run.fields(), reason=failure.reason, exit_status=failure.exit_status)
            for run, failure in collected.missing.items()
        ],
        fits=_rounded(sweep.fits),
        saturating=_rounded(sweep.saturating),
        tolerance=_rounded(sweep.tolerances),
        forecast=forecasting.rows(collected.scorer.plan, sweep.forecast_curves),
        refinement=_rounded(sweep.refinement),
        acceptance=sweep.sheet,
        paper=_rounded(sweep.paper),
        report=report,
    )


def _rounded(figures: Any) -> Any:
    """Linear algebra's last digits vary with the machine, and the same runs should give the same summary."""
    if isinstance(figures, float):
        return round(float(figures), FITTED_DECIMALS)
    if isinstance(figures, list | tuple):
        return [_rounded(item) for item in figures]
    if isinstance(figures, dict):
        return {key: _rounded(value) for key, value in figures.items()}
    if isinstance(figures, msgspec.Struct):
        return msgspec.structs.replace(figures, **_rounded(msgspec.structs.asdict(figures)))
    return figures


def _replace_report(store: Store, plan: Plan, files: Mapping[str, bytes]) -> None:
    """Write the files, and delete those that only an earlier report had."""
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(lambda name: store.put(f"{plan.folder}/{name}", files[name]), files))
    earlier = {f"report/{name}" for name in store.list(f"{plan.folder}/report")} | {"forecast.csv"}
    store.delete(f"{plan.folder}/{name}" for name in earlier - files.keys())
