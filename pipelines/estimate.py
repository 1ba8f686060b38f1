"""An estimate from one pod of the kind that would train."""

from contextlib import suppress

from noisekit.datasets.dataset import Dataset
from noisekit.errors import NoisekitError
from noisekit.pipelines import names, workflow
from noisekit.pipelines.cluster import Cluster
from noisekit.pipelines.settings import Settings
from noisekit.pipelines.status import wait
from noisekit.pipelines.stop import stop
from noisekit.pipelines.submit import stage
from noisekit.progress import Progress
from noisekit.storage import documents
from noisekit.storage.keys import slug
from noisekit.sweep.estimate import trial
from noisekit.sweep.estimate.rehearsal import Timings
from noisekit.sweep.estimate.totals import Costing, Estimate, Machines
from noisekit.sweep.origin import Request
from noisekit.sweep.plan import load_plan
from noisekit.sweep.run.together import groups
from noisekit.sweep.status import Job, Status, waiting_time

POD_SECONDS = 20  # for Argo to start a pod and to see it end, on a node that has the image
NEVER_STARTS = ("ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")


def estimate_in_pod(
    request: Request, cluster: Cluster, price: float | None, timeout: float, progress: Progress
) -> Estimate:
    key, _ = stage(request, cluster, progress, write=True)
    store = cluster.settings.open_store()
    folder = trial.new_folder()
    name = cluster.create_workflow(workflow.estimate_workflow(slug(request.sweep.name), key, folder))["metadata"][
        "name"
    ]
    progress.note(f"Timing a few steps and predictions in the workflow {name}.")
    try:
        _require_success(wait(cluster, name, timeout, progress, check=_require_startable))
        plan = load_plan(store, f"{folder}/plan.json")
        timings = documents.read(store, f"{folder}/{names.TIMINGS}", Timings)
    finally:
        with suppress(NoisekitError):
            stop(cluster, [cluster.workflow(name)])
            trial.discard(store, folder)
    settings = cluster.settings
    costing = Costing(Dataset.open(store, plan.dataset), plan, timings, settings.checkpoint_seconds)
    return costing.estimate(_machines(costing, settings), price)


def _require_startable(status: Status) -> None:
    for step in status.steps:
        if step.detail.startswith(NEVER_STARTS):
            raise NoisekitError(f"The pod `{step.step}` cannot start: {step.detail}")


def _require_success(status: Status) -> None:
    if status.phase == "Succeeded":
        return
    causes = [f"The pod `{step.step}` failed: {step.detail}" for step in status.steps if step.phase != "Succeeded"]
    raise NoisekitError(f"{' '.join(causes) or status.detail} For its log: noisekit logs {status.workflow}")


def _machines(costing: Costing, settings: Settings) -> Machines:
    """A pod is taken to find a node at once. All runs wait for the refiner."""
    start_seconds = POD_SECONDS + costing.start_seconds
    pods = groups([run for run in costing.work if run.arm != "refiner"], settings.runs_per_gpu)
    durations = [start_seconds + max(costing.work[run].seconds for run in pod) for pod in pods]
    refining = [start_seconds + costing.refiner_seconds] if costing.refiner_seconds else []
    training = sum(refining) + waiting_time(map(Job, durations), settings.parallelism)
    pod_seconds = sum(refining + durations)
    return Machines(
        seconds=POD_SECONDS + training + POD_SECONDS + costing.report_seconds(),
        gpu_seconds=settings.gpus * pod_seconds,
        machine_seconds=pod_seconds,
        runs_at_once=sum(map(len, pods[: settings.parallelism])),
        runs_a_gpu=len(costing.timings.rehearsals),
        starts=len(refining + durations),
    )
