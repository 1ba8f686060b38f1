"""A series is a plan without its seeds. When a sweep starts a new one, its report shows what that changed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from statistics import fmean
from typing import Any

import msgspec

from noisekit.analysis.curve import RunScores, points_of
from noisekit.analysis.finding import headline_fits
from noisekit.evaluate import KINDS
from noisekit.files import digest
from noisekit.report.sweep_results import Change, Standing
from noisekit.storage import documents
from noisekit.storage.keys import slug
from noisekit.storage.store import Store
from noisekit.sweep.plan import Plan


class _Series(msgspec.Struct):
    started: str
    identity: dict[str, str]
    runs: int
    standing: dict[str, dict[str, Any]]  # by kind: the fields of a `Standing`
    project: str | None = None


def _identity(plan: Plan) -> dict[str, str]:
    return {
        "the training data": plan.training_data,
        "the test data": plan.test_labels,
        "the recipe": digest([plan.flat_recipe, plan.backbone_sha256, plan.precision]),
        "the noise or its levels": digest(
            [plan.noise, plan.noise_options, plan.levels, plan.refining and plan.refining.trusted]
        ),
        "noisekit's trainer or noise": digest(plan.versions),
    }


def change(store: Store, plan: Plan, results: Sequence[RunScores], *, write: bool) -> Change | None:
    """Record where this plan's series stands, and compare it with the series that came before."""
    if not results:
        return None
    fits, standing = headline_fits(results), {}
    for kind in KINDS:
        if points := points_of(results, kind, "AP"):
            clean = [point.value for point in points if point.level == 0]
            standing[str(kind)] = {"clean": fmean(clean) if clean else None, "fit": fits.get(kind)}

    folder, identity = f"sweeps/{slug(plan.name)}/series", _identity(plan)
    known = {name: documents.read(store, f"{folder}/{name}", _Series) for name in store.list(folder)}
    known = {name: each for name, each in known.items() if each.project == plan.project}
    name = f"{digest([identity, plan.project] if plan.project else identity)}.json"
    own = known.get(name) or _Series(datetime.now(UTC).isoformat(), identity, 0, {})
    if write and len(results) >= own.runs:
        documents.write(store, f"{folder}/{name}", _Series(own.started, identity, len(results), standing, plan.project))
    previous = max(
        (each for each in known.values() if each.started < own.started), key=lambda each: each.started, default=None
    )
    if previous is None:
        return None
    before, after = (
        {kind: Standing(**table[kind]) for kind in KINDS if kind in table} for table in (previous.standing, standing)
    )
    what = [part for part, value in identity.items() if previous.identity.get(part) != value]
    return Change(what, previous.started[:10], before, after)
