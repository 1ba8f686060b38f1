"""The Argo objects, in Hera.

    plan (CPU) -> prepare (GPU: a refiner, if any) -> run (GPU pods for the runs not yet done) -> aggregate (CPU)

Pods call the same steps as a local run, and talk through the store. Argo carries only keys and labels.
"""

import json
from typing import Any

import msgspec
from hera.workflows import (
    DAG,
    Container,
    CronWorkflow,
    NoneArchiveStrategy,
    Parameter,
    S3Artifact,
    Task,
    Workflow,
    WorkflowTemplate,
)
from hera.workflows import models as m

from noisekit.pipelines import names
from noisekit.pipelines.containers import LOCKED_DOWN, OUTPUTS, Manifest, cpu_step, gpu_step, step_inputs, step_outputs
from noisekit.pipelines.settings import Settings
from noisekit.sweep.origin import Origin

USER = 10001  # as in images/Dockerfile
GRACE_SECONDS = 110  # inside a spot machine's two-minute notice
RUN_RETRIES = 500  # a backstop: the pod itself gives up after a few attempts without progress
DATA_DISK = "16Gi"  # room for the largest, Cityscapes
EXECUTOR = {"requests": {"cpu": "50m", "memory": "64Mi"}}  # each of Argo's own containers
ESTIMATE_KEPT_SECONDS = 24 * 3600
# One sweep's workflows never pay for the same runs twice. A key in the store gives the sweep's name and project.
_SWEEP_PARTS = "filter(split(workflow.parameters.sweep, '/'), # not in ['sweeps', 'requests'] && !(# endsWith '.json'))"
MUTEX = "noisekit-{{=join(" + _SWEEP_PARTS + ", '-')}}"
_PLANNED = {"plan": "", "prepare": "[]", "runs": "[]", "storage": "1Gi"}


def _plan(settings: Settings) -> Container:
    arguments = ["plan", "--precision", settings.pod_precision, "--max-seeds", "{{workflow.parameters.max-seeds}}"]
    arguments += ["--runs-per-gpu", str(settings.runs_per_gpu), "--", "{{workflow.parameters.sweep}}"]
    return cpu_step(settings, "plan", arguments, outputs=step_outputs(_PLANNED))


def _run(settings: Settings) -> Container:
    arguments = ["execute", "{{inputs.parameters.plan}}", "{{inputs.parameters.label}}"]
    arguments += ["--job", "{{workflow.uid}}", "--retries", "{{retries}}"]
    if settings.checkpoint_seconds:
        arguments += ["--checkpoint-seconds", f"{settings.checkpoint_seconds:g}"]
    return gpu_step(
        settings,
        "run",
        arguments,
        RUN_RETRIES,
        inputs=step_inputs("label", "plan", "storage"),
        outputs=step_outputs({"box-ap": "none", "mask-ap": "none"}),
        annotations={"workflows.argoproj.io/progress": f"0/{names.PROGRESS_TOTAL}"},
    )


def _aggregate(settings: Settings) -> Container:
    # The UI shows a folder's index.html when the folder is not archived and its key ends in a slash.
    key = settings.key("reports/{{workflow.name}}/")
    report = S3Artifact(name="report", path=f"{OUTPUTS}/report", key=key, archive=NoneArchiveStrategy(), optional=True)
    arguments = ["aggregate", "{{inputs.parameters.plan}}"]
    return cpu_step(settings, "aggregate", arguments, inputs=step_inputs("plan"), outputs=[*step_outputs(), report])


def _data(settings: Settings) -> Container:
    """Not part of a sweep. `noisekit data --pod` makes it a workflow's entry point."""
    arguments = ["data", "--", "{{inputs.parameters.request}}"]
    return cpu_step(settings, "data", arguments, disk=DATA_DISK, inputs=step_inputs("request"), outputs=step_outputs())


def _estimation(settings: Settings) -> list[Any]:
    """The entry point of `noisekit estimate --pod`, and its two steps. What fails there is to be told, not retried."""
    given = {name: f"{{{{inputs.parameters.{name}}}}}" for name in ("request", "folder")}
    trial = ["trial", "--precision", settings.pod_precision, "--", *given.values()]
    rehearse = ["rehearse", "{{inputs.parameters.plan}}", "--runs-per-gpu", str(settings.runs_per_gpu)]
    planned = {name: _output_of("trial", name) for name in ("plan", "storage")}
    tasks: list[Any] = [
        Task(name="trial", template="trial", arguments=given),
        Task(name="rehearse", template="rehearse", depends="trial.Succeeded", arguments=planned),
    ]
    return [
        DAG(name="estimate", inputs=step_inputs(*given), tasks=tasks),
        cpu_step(settings, "trial", trial, retries=0, inputs=step_inputs(*given), outputs=step_outputs(_PLANNED)),
        gpu_step(settings, "rehearse", rehearse, 0, inputs=step_inputs(*planned), outputs=step_outputs()),
    ]


def _output_of(task: str, name: str) -> str:
    return f"{{{{tasks.{task}.outputs.parameters.{name}}}}}"


def _dag() -> DAG:
    def planned(name: str) -> str:
        return _output_of("plan", name)

    def after(task: str) -> str:
        """However it ends: runs that need no refiner go on without one, and a partial report is still written."""
        ended = " || ".join(f"{task}.{phase}" for phase in ("Succeeded", "Skipped", "Failed", "Errored"))
        return f"plan.Succeeded && ({ended})"

    # Argo may apply a display name only late, and until then shows the item. So an item is just a label.
    per_item = {"label": "{{item}}", "plan": planned("plan"), "storage": planned("storage")}
    tasks: list[Any] = [
        Task(name="plan", template="plan"),
        Task(
            name="prepare", template="run", depends="plan.Succeeded", with_param=planned("prepare"), arguments=per_item
        ),
        Task(name="run", template="run", depends=after("prepare"), with_param=planned("runs"), arguments=per_item),
        # A DAG takes its phase from its last task, so this one fails if a run did.
        Task(name="aggregate", template="aggregate", depends=after("run"), arguments={"plan": planned("plan")}),
    ]
    return DAG(name="sweep", tasks=tasks)


def workflow_template(settings: Settings) -> Manifest:
    # A stock controller gives its own two containers no security context, which `restricted` refuses.
    patch = {
        "terminationGracePeriodSeconds": GRACE_SECONDS,
        "initContainers": [{"name": "init", "securityContext": LOCKED_DOWN, "resources": EXECUTOR}],
        "containers": [{"name": "wait", "securityContext": LOCKED_DOWN, "resources": EXECUTOR}],
    }
    identity = {"runAsNonRoot": True, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER}
    template = WorkflowTemplate(
        name=names.TEMPLATE,
        annotations={names.SETTINGS_ANNOTATION: settings.model_dump_json(exclude_defaults=True)},
        entrypoint="sweep",
        arguments=[
            Parameter(
                name="sweep", value="demo", description="A built-in sweep, or a key that `noisekit submit` stored."
            ),
            Parameter(name="max-seeds", value="0", description="Above 0: add one seed, up to this many."),
        ],
        service_account_name=names.SERVICE_ACCOUNT,
        image_pull_secrets=settings.image_pull_secret,
        security_context=m.PodSecurityContext.model_validate(identity | {"seccompProfile": {"type": "RuntimeDefault"}}),
        pod_spec_patch=json.dumps(patch),
        parallelism=settings.parallelism,
        synchronization=m.Synchronization(mutexes=[m.Mutex(name=MUTEX)]),
        archive_logs=True,
        artifact_repository_ref=m.ArtifactRepositoryRef(key=names.ARTIFACT_REPOSITORY),
        volumes=[
            m.Volume(name="scratch", empty_dir=m.EmptyDirVolumeSource()),
            m.Volume(name="shm", empty_dir=m.EmptyDirVolumeSource(medium="Memory")),
        ],
        templates=[
            _dag(),
            _plan(settings),
            _run(settings),
            _aggregate(settings),
            _data(settings),
            *_estimation(settings),
        ],
    ).to_dict()
    # Hera's `annotations` are the pod's. The UI's label for a node is an annotation of the template.
    (run,) = (step for step in template["spec"]["templates"] if step["name"] == "run")
    run["annotations"] = {"workflows.argoproj.io/display-name": "{{inputs.parameters.label}}"}
    return template


def _of_sweep(slug: str, sweep: str, max_seeds: int, origin: Origin | None = None) -> dict[str, Any]:
    """Only fields that strict template referencing allows."""
    return {
        "labels": {names.SWEEP_LABEL: slug},
        "annotations": {names.ORIGIN_ANNOTATION: msgspec.json.encode(origin).decode()} if origin else None,
        "workflow_template_ref": m.WorkflowTemplateRef(name=names.TEMPLATE),
        "arguments": {"sweep": sweep, "max-seeds": str(max_seeds)},
    }


def workflow(slug: str, sweep: str, origin: Origin | None = None) -> Manifest:
    """`sweep` is a built-in name or a key in the store."""
    return Workflow(generate_name=f"{slug}-", **_of_sweep(slug, sweep, max_seeds=0, origin=origin)).to_dict()


def _aside(name: str, entrypoint: str, arguments: dict[str, str], **options: Any) -> Manifest:
    """A workflow that is no sweep. Its name stands in for one's, and so gives it a mutex of its own."""
    fields = _of_sweep(name, name, max_seeds=0)
    fields["arguments"] |= arguments
    return Workflow(generate_name=f"{name}-", entrypoint=entrypoint, **fields, **options).to_dict()


def data_workflow(name: str, request: str) -> Manifest:
    return _aside(name, "data", {"request": request})


def estimate_workflow(slug: str, request: str, folder: str) -> Manifest:
    expiry = m.TTLStrategy(seconds_after_completion=ESTIMATE_KEPT_SECONDS)
    return _aside(f"estimate-{slug}", "estimate", {"request": request, "folder": folder}, ttl_strategy=expiry)


def cron_workflow(
    name: str, slug: str, sweep: str, cron: str, timezone: str, max_seeds: int, origin: Origin | None = None
) -> Manifest:
    manifest = CronWorkflow(
        name=name,
        schedules=[cron],
        timezone=timezone,
        concurrency_policy="Forbid",
        starting_deadline_seconds=600,
        successful_jobs_history_limit=5,
        failed_jobs_history_limit=5,
        **_of_sweep(slug, sweep, max_seeds, origin),
    ).to_dict()
    # The workflows that it starts carry its labels and annotations.
    passed_on = manifest["metadata"].keys() & {"labels", "annotations"}
    manifest["spec"]["workflowMetadata"] = {key: dict(manifest["metadata"][key]) for key in sorted(passed_on)}
    return manifest
