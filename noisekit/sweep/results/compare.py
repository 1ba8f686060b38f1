"""Sweeps side by side."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from noisekit.errors import InputError
from noisekit.report.charts import COLOURS
from noisekit.report.compare import CompareRow, compare_files, compare_rows
from noisekit.report.sweep_results import SweepResults
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan
from noisekit.sweep.results.aggregate import collect


class CompareSummary(msgspec.Struct):
    """What `noisekit compare --json` prints."""

    sweeps: list[CompareRow]
    warnings: list[str]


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
    warnings = _warnings(plans, sweeps)
    return CompareSummary(rows, warnings), compare_files(sweeps, rows, warnings)


def _warnings(plans: Sequence[Plan], sweeps: Sequence[SweepResults]) -> list[str]:
    warnings = [f"{sweep.name} lacks {len(sweep.missing)} of its runs." for sweep in sweeps if sweep.missing]
    if len({plan.test_labels for plan in plans}) > 1:
        warnings.append("These sweeps were scored on different test sets, so their APs are not on one scale.")
    if len({plan.noise for plan in plans}) > 1:
        warnings.append("A level means another amount in each noise, so equal levels are not equally severe.")
    return warnings
