"""Handing a sweep to a cluster, once or on a schedule."""

import shlex
from contextlib import nullcontext

import msgspec
from msgspec.structs import replace

from noisekit.datasets import ingest
from noisekit.datasets.dataset import Dataset
from noisekit.datasets.schema import DatasetSource, Holdout
from noisekit.errors import InputError
from noisekit.files import digest
from noisekit.pipelines import ownership, workflow
from noisekit.pipelines.cluster import Cluster, Object
from noisekit.pipelines.cron import check_schedule
from noisekit.progress import Progress
from noisekit.storage import documents
from noisekit.storage.keys import slug
from noisekit.storage.sources import read_labels
from noisekit.storage.store import Store
from noisekit.sweep import activity, starting_weights
from noisekit.sweep.lookup import Reference
from noisekit.sweep.origin import Request
from noisekit.sweep.planning import make_plan
from noisekit.sweep.preview import Preview
from noisekit.sweep.preview import preview as preview_of
from noisekit.sweep.requests import request_key, save_request
from noisekit.sweep.schema import MAX_RUNS


class Submission(msgspec.Struct, frozen=True, kw_only=True):
    name: str | None = None  # of the Workflow or CronWorkflow; None in a dry run
    url: str | None = None
    runs: int
    training_images: int
    preview: Preview | None  # None for data on S3, which the `plan` pod reads and checks
    notices: list[str]
    manifest: Object = {}


class DataSubmission(msgspec.Struct, frozen=True):
    workflow: str
    url: str


def submit(request: Request, cluster: Cluster, progress: Progress, *, dry_run: bool = False) -> Submission:
    key, submission = stage(request, cluster, progress, write=not dry_run)
    manifest = workflow.workflow(slug(request.sweep.name), key, request.origin)
    if dry_run:
        return replace(submission, manifest=manifest)
    name = cluster.create_workflow(manifest)["metadata"]["name"]
    return replace(submission, manifest=manifest, name=name, url=ui_url(cluster, "workflows", name))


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
    most_seeds = MAX_RUNS // request.sweep.runs_per_seed
    if not 1 <= max_seeds <= most_seeds:
        raise InputError(f"--max-seeds must be from 1 to {most_seeds} for this many levels.")

    key, submission = stage(request, cluster, progress, write=not dry_run)
    sweep_slug = slug(request.sweep.name)
    name = ownership.schedule_name(cluster, Reference(sweep_slug, origin=request.origin))
    manifest = workflow.cron_workflow(name, sweep_slug, key, cron, timezone, max_seeds, request.origin)
    if dry_run:
        return replace(submission, manifest=manifest)
    cluster.put_cron_workflow(manifest)
    return replace(submission, manifest=manifest, name=name, url=ui_url(cluster, "cron-workflows", name))


def submit_data(
    name: str, locations: list[str], download: bool, mirror: str | None, cluster: Cluster
) -> DataSubmission:
    """Build a dataset in a pod, so that its images need not pass through the user's machine."""
    if local_paths := [location for location in locations if not location.startswith("s3://")]:
        raise InputError(f"A pod cannot read {local_paths[0]}. Put it on S3, or build without --pod.")
    store = cluster.settings.open_store()
    request = {"name": name, "sources": locations, "download": download, "mirror": mirror}
    key = f"datasets/requests/{digest(request)}.json"
    documents.write(store, key, request)
    created = cluster.create_workflow(workflow.data_workflow(name, key))["metadata"]["name"]
    return DataSubmission(workflow=created, url=ui_url(cluster, "workflows", created))


def ui_url(cluster: Cluster, page: str, name: str) -> str:
    return f"{cluster.settings.ui.rstrip('/')}/{page}/{cluster.namespace}/{name}"


def stage(request: Request, cluster: Cluster, progress: Progress, *, write: bool) -> tuple[str, Submission]:
    """Put all that the pods need in the store, and return the key that leads to it.

    Local files are frozen as they are now. Names and s3:// URIs stay, so that a rerun resolves them afresh.
    """
    store = cluster.settings.open_store()
    store.exists("names")  # a missing bucket or wrong credentials fail here, and not in a pod
    with activity.planning(store) if write else nullcontext():
        return _stage_in(store, request, cluster, progress, write=write)


def _stage_in(
    store: Store, request: Request, cluster: Cluster, progress: Progress, *, write: bool
) -> tuple[str, Submission]:
    sweep = request.sweep
    locations = _locations(sweep.dataset)
    if sweep.dataset.train and all("://" in location for location in locations):
        preview = None
        images = _estimate_training_images(sweep.dataset, store)
    else:
        dataset = _resolve(sweep.dataset, store, cluster, write=write)
        plan = make_plan(sweep, dataset, sweep.precision_or(cluster.settings.pod_precision))
        preview = preview_of(plan, dataset)
        images = preview.images["train"]
        if locations:
            sweep = sweep.model_copy(update={"dataset": DatasetSource(name=dataset.digest)})

    request = request._replace(sweep=sweep)
    if write:
        starting_weights.stage(store, sweep)
        save_request(store, request)
    submission = Submission(
        runs=sweep.runs_per_seed * len(sweep.seeds),
        training_images=images,
        preview=preview,
        notices=_gpu_notices(cluster),
    )
    _announce(submission, progress)
    return request_key(request), submission


def _locations(source: DatasetSource) -> list[str]:
    """The files and folders that it names."""
    return [location for split in source.splits.values() for location in (split.annotations, split.images) if location]


def _estimate_training_images(source: DatasetSource, store: Store) -> int:
    """From the labels alone, for data that stays on S3."""
    train = source.train
    assert train
    labels = read_labels(train.annotations, train.images, train.format, store).labels
    holdout = source.split or Holdout()
    return round(len(labels.images) * (1 - holdout.test - holdout.val))


def _resolve(source: DatasetSource, store: Store, cluster: Cluster, *, write: bool) -> Dataset:
    try:
        return ingest.resolve(source, store, write=write)
    except ingest.NotBuiltError as error:
        options = f"--namespace {cluster.namespace} --context {shlex.quote(cluster.context)}"
        raise ingest.NotBuiltError(error.name, store.uri(), options) from None


def _announce(submission: Submission, progress: Progress) -> None:
    if preview := submission.preview:
        for finding in preview.findings:
            progress.note(finding)
        progress.note(preview.describe())
    else:
        progress.note(f"{submission.runs} runs, on {submission.training_images:,} training images.")
    for notice in submission.notices:
        progress.note(f"Notice: {notice}")


def _gpu_notices(cluster: Cluster) -> list[str]:
    """Only a notice: GPU pools scale from zero, and many users cannot list nodes."""
    settings = cluster.settings
    if not settings.gpus:
        return []

    def can_train(node: Object) -> bool:
        has_gpu = node["status"].get("allocatable", {}).get(settings.gpu_resource, "0") != "0"
        labels = node["metadata"].get("labels", {})
        selector = settings.selecting(settings.node_selector)
        return has_gpu and all(labels.get(name) in values for name, values in selector.items())

    nodes = cluster.nodes()
    if nodes is None or any(map(can_train, nodes)):
        return []
    return [f"No matching node offers {settings.gpu_resource} now. Runs will wait until one does."]
