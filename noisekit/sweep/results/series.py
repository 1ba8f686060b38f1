"""A series is a plan without its seeds. When a sweep starts a new one, its report shows what that changed."""

from collections.abc import Sequence
from datetime import UTC, datetime

import msgspec

from noisekit.analysis.curve import RunScores, kinds_of, means_of
from noisekit.analysis.finding import headline_fits
from noisekit.evaluate.kinds import KINDS, Kind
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
    standing: dict[str, Standing]  # by kind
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
    folder = f"sweeps/{slug(plan.name)}/series"
    identity = _identity(plan)
    key = f"{folder}/{digest([identity, plan.project] if plan.project else identity)}.json"
    known = _known_series(store, folder, plan.project)
    recorded = known.get(key)
    started = recorded.started if recorded else datetime.now(UTC).isoformat()
    standing = _standing(results)
    if write and (recorded is None or len(results) >= recorded.runs):
        by_name = {str(kind): value for kind, value in standing.items()}
        documents.write(store, key, _Series(started, identity, len(results), by_name, plan.project))

    earlier = [series for series in known.values() if series.started < started]
    if not earlier:
        return None
    previous = max(earlier, key=lambda series: series.started)
    date, _, _ = previous.started.partition("T")
    return Change(
        what=[part for part, value in identity.items() if previous.identity.get(part) != value],
        since=date,
        before={kind: previous.standing[kind] for kind in KINDS if kind in previous.standing},
        after=standing,
    )


def _known_series(store: Store, folder: str, project: str | None) -> dict[str, _Series]:
    """This project's, by their keys."""
    stored = {key: documents.read(store, key, _Series) for key in documents.keys_in(store, folder)}
    return {key: series for key, series in stored.items() if series.project == project}


def _standing(results: Sequence[RunScores]) -> dict[Kind, Standing]:
    fits = headline_fits(results)
    return {kind: Standing(means_of(results, kind, "AP").get(0), fits.get(kind)) for kind in kinds_of(results)}
