"""Handing a sweep to a cluster, once or on a schedule."""

import re
import shlex
import zoneinfo
from typing import Any, TypedDict

from noisekit.datasets import ingest
from noisekit.datasets.schema import DatasetSource, Holdout
from noisekit.errors import InputError
from noisekit.files import digest
from noisekit.pipelines import ownership, workflow
from noisekit.pipelines.cluster import Cluster, Object
from noisekit.pipelines.settings import Settings
from noisekit.progress import Progress
from noisekit.storage import documents
from noisekit.storage.keys import slug
from noisekit.storage.sources import read_labels
from noisekit.sweep import starting_weights
from noisekit.sweep.lookup import Reference
from noisekit.sweep.origin import Request
from noisekit.sweep.planning import make_plan
from noisekit.sweep.preview import Preview
from noisekit.sweep.preview import preview as preview_of
from noisekit.sweep.requests import request_key, save_request
from noisekit.sweep.schema import MAX_RUNS

_CRON_RANGES: tuple[Any, ...] = (
    (0, 59),
    (0, 23),
    (1, 31),
    (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    (0, 6, "sun mon tue wed thu fri sat"),
)


class Submission(TypedDict):
    name: str | None  # of the Workflow or CronWorkflow; None in a dry run
    url: str | None
    runs: int
    training_images: int
    preview: Preview | None  # None for data on S3, which the `plan` pod reads and checks
    notices: list[str]
    manifest: Object


def _stage(request: Request, cluster: Cluster, progress: Progress, write: bool) -> tuple[str, Submission]:
    """Put all that the pods need in the store, and return the key that leads to it.

    Local files are frozen as they are now. Names and s3:// URIs stay, so that a rerun resolves them afresh.
    """
    sweep = request.sweep
    settings = cluster.settings
    store = settings.open_store()
    store.exists("names")  # a missing bucket or wrong credentials fail here, and not in a pod
    locations = [
        place for split in sweep.dataset.splits.values() for place in (split.annotations, split.images) if place
    ]
    preview = None
    if sweep.dataset.train and all("://" in place for place in locations):
        train, held = sweep.dataset.train, sweep.dataset.split or Holdout()
        images = round(
            len(read_labels(train.annotations, train.images, train.format, store).labels.images)
            * (1 - held.test - held.val)
        )
    else:
        try:
            dataset = ingest.resolve(sweep.dataset, store, write=write)
        except ingest.NotBuiltError as error:
            raise ingest.NotBuiltError(
                error.name, store.uri(), f"--namespace {cluster.namespace} --context {shlex.quote(cluster.context)}"
            ) from None
        preview = preview_of(make_plan(sweep, dataset, sweep.precision_or(settings.pod_precision)), dataset)
        images = preview.images["train"]
        if locations:
            sweep = sweep.model_copy(update={"dataset": DatasetSource(name=dataset.digest)})
    request = request._replace(sweep=sweep)
    if write:
        starting_weights.stage(store, sweep)
        save_request(store, request)
    runs, notices = sweep.runs_per_seed * len(sweep.seeds), _gpu_notices(cluster, settings)
    lines = [*preview.findings, preview.describe()] if preview else [f"{runs} runs, on {images:,} training images."]
    for line in [*lines, *(f"Notice: {notice}" for notice in notices)]:
        progress.note(line)
    return request_key(request), Submission(
        name=None, url=None, runs=runs, training_images=images, preview=preview, notices=notices, manifest={}
    )


def _gpu_notices(cluster: Cluster, settings: Settings) -> list[str]:
    """Only a notice: GPU pools scale from zero, and many users cannot list nodes."""

    def fits(node: Object) -> bool:
        has_gpu = node["status"].get("allocatable", {}).get(settings.gpu_resource, "0") != "0"
        return has_gpu and settings.node_selector.items() <= node["metadata"].get("labels", {}).items()

    if settings.gpus and (nodes := cluster.nodes()) is not None and not any(map(fits, nodes)):
        return [f"No matching node offers {settings.gpu_resource} now. Runs will wait until one does."]
    return []


def submit(request: Request, cluster: Cluster, progress: Progress, *, dry_run: bool = False) -> Submission:
    key, submission = _stage(request, cluster, progress, not dry_run)
    submission["manifest"] = workflow.workflow(slug(request.sweep.name), key, request.origin)
    if not dry_run:
        name = submission["name"] = cluster.create_workflow(submission["manifest"])["metadata"]["name"]
        submission["url"] = ui_url(cluster, "workflows", name)
    return submission


def schedule(
    request: Request,
    cluster: Cluster,
    cron: str,
    timezone: str,
    max_seeds: int,
    progress: Progress,
    *,
    dry_run: bool = False,
) -> Submission:
    check_schedule(cron, timezone)
    sweep = request.sweep
    if not 1 <= max_seeds <= MAX_RUNS // sweep.runs_per_seed:
        raise InputError(f"--max-seeds must be from 1 to {MAX_RUNS // sweep.runs_per_seed} for this many levels.")
    key, submission = _stage(request, cluster, progress, not dry_run)
    name = ownership.schedule_name(cluster, Reference(slug(sweep.name), origin=request.origin))
    submission["manifest"] = workflow.cron_workflow(
        name, slug(sweep.name), key, cron, timezone, max_seeds, request.origin
    )
    if not dry_run:
        cluster.put_cron_workflow(submission["manifest"])
        submission["name"] = name
        submission["url"] = ui_url(cluster, "cron-workflows", name)
    return submission


def ui_url(cluster: Cluster, page: str, name: str) -> str:
    return f"{cluster.settings.ui.rstrip('/')}/{page}/{cluster.namespace}/{name}"


def check_schedule(cron: str, timezone: str) -> None:
    """The API server takes any text, and a bad schedule would then never fire."""
    if timezone not in zoneinfo.available_timezones():
        raise InputError(f"--timezone: there is no {timezone!r}. Use a name such as UTC or Europe/Dublin.")
    if re.fullmatch(r"@(yearly|annually|monthly|weekly|daily|midnight|hourly|every (\d+[hms])+)", cron):
        return

    def is_valid(field: str, low: int, high: int, words: str = "") -> bool:
        for number, word in enumerate(words.split(), low):
            field = field.lower().replace(word, str(number))
        parts = [re.fullmatch(r"(?:[*?]|(\d+)(?:-(\d+))?)(?:/[1-9]\d*)?", part) for part in field.split(",")]
        return all(part and low <= int(part[1] or low) <= int(part[2] or part[1] or low) <= high for part in parts)

    fields = cron.split()
    if len(fields) != 5 or not all(is_valid(field, *span) for field, span in zip(fields, _CRON_RANGES, strict=True)):
        raise InputError(
            f"--cron: {cron!r} is no schedule. Give minute, hour, day, month and weekday (0-6): '0 2 * * 6'."
        )


def submit_data(
    name: str, locations: list[str], download: bool, mirror: str | None, cluster: Cluster
) -> dict[str, Any]:
    """Build a dataset in a pod, so that its images need not pass through the user's machine."""
    if local_paths := [place for place in locations if not place.startswith("s3://")]:
        raise InputError(f"A pod cannot read {local_paths[0]}. Put it on S3, or build without --pod.")
    store = cluster.settings.open_store()
    request = {"name": name, "sources": locations, "download": download, "mirror": mirror}
    documents.write(store, key := f"datasets/requests/{digest(request)}.json", request)
    created = cluster.create_workflow(workflow.data_workflow(name, key))["metadata"]["name"]
    return {"workflow": created, "url": ui_url(cluster, "workflows", created)}
