"""The three steps, on this machine."""

from typing import Any

import msgspec

from noisekit.store import Store
from noisekit.sweep import ingest, lookup, pool, reruns
from noisekit.sweep.datasets import Dataset
from noisekit.sweep.origin import Origin, Request
from noisekit.sweep.plan import Plan, Run, make_plan, save_plan
from noisekit.sweep.runs import RunFolder, State, preparations, states
from noisekit.sweep.schema import Sweep
from noisekit.sweep.summary import Preview, Summary
from noisekit.sweep.worker import Event
from noisekit.train import Precision, require_training_extra

FOLDERS = ("backbones", "datasets", "images", "names", "runs", "sources", "sweeps")  # of a store


class Watcher:
    """Is told how a sweep goes. This one does nothing with it."""

    def planned(self, preview: Preview, at_once: int) -> None: ...

    def happened(self, run: Run, event: Event) -> None: ...

    def ended(self) -> None: ...


def plan_here(
    sweep: Sweep,
    store: Store,
    *,
    origin: Origin | None = None,
    write: bool = True,
    precision: Precision | None = None,
    max_seeds: int = 0,
) -> tuple[Plan, Dataset]:
    """Precision is the sweep's, else `precision`, else that of this machine's device.

    With `max_seeds`, the plan is that of a scheduled rerun.
    """
    if sweep.precision != "auto":
        precision = sweep.precision
    elif precision is None:
        require_training_extra()
        from noisekit.train.device import native_precision

        precision = native_precision()
    if write:
        store.require_safe_commits()
        for folder in FOLDERS:
            store.tidy(folder)
    dataset = ingest.resolve(sweep.dataset, store, write=write)
    plan = reruns.next_plan(sweep, dataset, precision, max_seeds) if max_seeds else make_plan(sweep, dataset, precision)
    plan = msgspec.structs.replace(plan, project=origin.project if origin else None)
    if write:
        save_plan(store, plan)
        if origin:
            lookup.note_origin(store, plan, origin)
    return plan, dataset


def preview(plan: Plan, dataset: Dataset) -> Preview:
    return Preview(
        name=plan.name,
        plan=plan.key,
        precision=plan.precision,
        images={name: len(split.members) for name, split in dataset.manifest.splits.items()},
        steps=plan.recipe.steps,
        findings=dataset.manifest.findings + plan.recipe_notes,
        runs=[run.fields() | state._asdict() for run, state in states(dataset.store, plan).items()],
        forecast_levels=plan.forecast_levels,
        refiner=_refiner(plan, dataset.store),
    )


def _refiner(plan: Plan, store: Store) -> dict[str, Any] | None:
    if not (own := plan.refining):
        return None
    size = {"steps": own.recipe.steps, "images": len(own.trusted), "boxes": own.boxes}
    return {"digest": own.job.digest, **size, **RunFolder(store, plan, own.job).state()._asdict()}


def run_here(request: Request, store: Store, jobs: int | None, checkpoint_seconds: float, watcher: Watcher) -> Summary:
    plan, dataset = plan_here(request.sweep, store, origin=request.origin)
    outlook = preview(plan, dataset)
    waiting = [run for run, row in zip(plan.runs, outlook["runs"], strict=True) if State(row["needs"]).needs_device]
    waiting = preparations(store, plan, waiting) + waiting
    failures, places = {}, []
    if waiting:
        require_training_extra()
        from noisekit.train.device import gpu_ids

        places = pool.slots(plan, gpu_ids(), jobs)[: len(waiting)]
    watcher.planned(outlook, len(places))
    try:
        if waiting:
            failures = pool.run_all(store, plan, waiting, places, checkpoint_seconds, watcher.happened)
    finally:
        watcher.ended()
    from noisekit.sweep.aggregate import aggregate

    return aggregate(store, plan, failures)[0]
