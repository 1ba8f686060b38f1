"""Sweeps side by side."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from noisekit.errors import InputError
from noisekit.report.charts import COLOURS
from noisekit.report.compare import compare_files, table
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan
from noisekit.sweep.results.aggregate import collect


def compare(sweeps: Sequence[tuple[Store, Plan]], given: Sequence[str]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The table and its warnings, and the files of the page. Sweeps that share a name go by how they were `given`."""
    plans = [plan for _, plan in sweeps]
    if not 2 <= len({plan.key for plan in plans}) == len(plans) <= len(COLOURS):
        raise InputError(f"Give from 2 to {len(COLOURS)} sweeps, and none of them twice.")
    names = [plan.name for plan in plans]
    studies = [
        replace(collect(store, plan).study, name=label if names.count(plan.name) > 1 else plan.name)
        for (store, plan), label in zip(sweeps, given, strict=True)
    ]
    for study in studies:
        if not study.results:
            raise InputError(f"{study.name} has no results yet. Run it first.")
    warnings = [f"{study.name} lacks {len(study.missing)} of its runs." for study in studies if study.missing]
    if len({plan.test_labels for plan in plans}) > 1:
        warnings.append("These sweeps were scored on different test sets, so their APs are not on one scale.")
    if len({plan.noise for plan in plans}) > 1:
        warnings.append("A level means another amount in each noise, so equal levels are not equally severe.")
    return {"sweeps": table(studies), "warnings": warnings}, compare_files(studies, warnings)
