"""Sweeps side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from noisekit.errors import InputError
from noisekit.report.charts import COLOURS
from noisekit.report.compare import CompareRow, compare_files, compare_rows
from noisekit.report.sweep_results import ILLUSTRATIVE, SweepResults
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan
from noisekit.sweep.results.aggregate import collect


class CompareSummary(msgspec.Struct):
    """What `noisekit compare --json` prints."""

    sweeps: list[CompareRow]
    warnings: list[str]  # on how the sweeps differ, and then each sweep's own caveats


def compare(stored: Sequence[tuple[Store, Plan]], given: Sequence[str]) -> tuple[CompareSummary, dict[str, bytes]]:
    """The table and its warnings, and the files of the page. Sweeps that share a name go by how they were `given`."""
    plans = [plan for _, plan in stored]
    has_repeats = len({plan.key for plan in plans}) < len(plans)
    if has_repeats or not 2 <= len(plans) <= len(COLOURS):
        raise InputError(f"Give from 2 to {len(COLOURS)} sweeps, and none of them twice.")
    names = [plan.name for plan in plans]
    sweeps = []
    for (store, plan), label in zip(stored, given, strict=True):
        name = label if names.count(plan.name) > 1 else plan.name
        sweeps.append(replace(collect(store, plan).study, name=name))
    for sweep in sweeps:
        if not sweep.results:
            raise InputError(f"{sweep.name} has no results yet. Run it first.")
    rows = compare_rows(sweeps)
    warnings = [*_differences(plans, sweeps), *_caveats(sweeps)]
    return CompareSummary(rows, warnings), compare_files(sweeps, rows, warnings)


def _differences(plans: Sequence[Plan], sweeps: Sequence[SweepResults]) -> Iterator[str]:
    """All that differs between the sweeps, since any of it may explain a difference between their curves."""
    if len({plan.test_labels for plan in plans}) > 1:
        yield "These sweeps were scored on different test sets, so their APs are not on one scale."
    if len({plan.training_data for plan in plans}) > 1:
        sizes = "; ".join(f"{sweep.name}: {_training_objects(sweep):,} objects" for sweep in sweeps)
        yield f"These sweeps were trained on different data ({sizes}), which may explain any difference between them."
    if len({frozenset(sweep.classes) for sweep in sweeps}) > 1:
        yield "These sweeps have different classes, so their APs are means over different things."
    if any(plan.flat_recipe != plans[0].flat_recipe for plan in plans):
        yield "These sweeps were trained with different recipes, and each finding holds only for its own."
    if len({plan.noise for plan in plans}) > 1:
        yield "A level means another amount in each noise, so equal levels are not equally severe."
    elif any(plan.noise_options != plans[0].noise_options for plan in plans):
        yield "These sweeps give their noise different options, so equal levels are not equally severe."
    elif len({tuple(sweep.levels) for sweep in sweeps}) > 1:
        yield "These sweeps have different levels. Where a curve bends, its slope depends on the levels that were run."


def _training_objects(sweep: SweepResults) -> int:
    return sum(sum(counts) for counts in sweep.size_counts["train"].values())


def _caveats(sweeps: Sequence[SweepResults]) -> Iterator[str]:
    """Each once, after the names of the sweeps that it is about."""
    names_by_caveat: dict[str, list[str]] = {}
    for sweep in sweeps:
        if sweep.missing:
            yield f"{sweep.name} lacks {len(sweep.missing)} of its runs."
        for caveat in sweep.measured_caveats:
            names_by_caveat.setdefault(caveat, []).append(sweep.name)
        if sweep.illustrative:
            names_by_caveat.setdefault(ILLUSTRATIVE, []).append(sweep.name)
    for caveat, names in names_by_caveat.items():
        yield f"{', '.join(names)}: {caveat}"
