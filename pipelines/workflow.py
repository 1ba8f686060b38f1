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

from noisekit.errors import DivergedError, IncompleteError, InputError
from noisekit.pipelines import names
from noisekit.pipelines.settings import Settings
from noisekit.sweep.origin import BUILT_IN, Origin

USER = 10001  # as in images/Dockerfile
OUTPUTS = "/tmp/outputs"
GRACE_SECONDS = 110  # inside a spot machine's two-minute notice
RETRIES = 3
RUN_RETRIES = 500  # a backstop: the pod itself gives up after three attempts without progress
FINAL_STATUSES = [str(error.exit_status) for error in (InputError, DivergedError, IncompleteError)]
LOCKED_DOWN = {"allowPrivilegeEscalation": False, "readOnlyRootFilesystem": True, "capabilities": {"drop": ["ALL"]}}
# A quantity cannot be a parameter in the container itself.
_SCRATCH = json.dumps(
    {
        "containers": [
            {"name": "main", "resources": {"requests": {"ephemeral-storage": "{{inputs.parameters.storage}}"}}}
        ]
    }
)

Manifest = dict[str, Any]


def _environment(settings: Settings) -> list[m.EnvVar]:
    values = {"NOISEKIT_STORE": settings.store_uri, "AWS_DEFAULT_REGION": settings.region, "HOME": "/tmp"}
    if settings.endpoint:
        values["AWS_ENDPOINT_URL_S3"] = settings.endpoint
    variables = [m.EnvVar(name=name, value=value) for name, value in values.items()]
    if settings.credentials_secret:
        for key in (names.ACCESS_KEY, names.SECRET_KEY):
            secret = m.SecretKeySelector(name=settings.credentials_secret, key=key)
            variables.append(m.EnvVar(name=key, value_from=m.EnvVarSource(secret_key_ref=secret)))
    return variables


def _outputs(defaults: dict[str, str] | None = None) -> list[Any]:
    """`outcome`, and a step's other outputs. Each has a default, since a pod that is lost writes none."""
    defaults = {"outcome": ""} | (defaults or {})
    return [
        Parameter(name=name, value_from=m.ValueFrom(path=f"{OUTPUTS}/{name}", default=default))
        for name, default in defaults.items()
    ]


def _step(
    settings: Settings,
    name: str,
    arguments: list[str],
    *,
    retries: int = RETRIES,
    resources: Manifest | None = None,
    **options: Any,
) -> Container:
    """A container that calls `noisekit step` with `arguments`."""
    verb, *verb_arguments = arguments
    small = {"requests": {"cpu": "500m", "memory": "2Gi"}, "limits": {"memory": settings.memory}}
    return Container(
        name=name,
        image=settings.image,
        command=["noisekit", "step"],
        args=[verb, "--outputs", OUTPUTS, *verb_arguments],
        env=_environment(settings),
        security_context=m.SecurityContext.model_validate(LOCKED_DOWN),
        volume_mounts=[
            m.VolumeMount(name="scratch", mount_path="/tmp"),
            m.VolumeMount(name="shm", mount_path="/dev/shm"),
        ],
        resources=m.ResourceRequirements.model_validate(resources or small),
        # A deleted pod is an Error and an evicted one a Failure, so the policy takes both and the status decides.
        retry_strategy=m.RetryStrategy(
            limit=m.IntOrString(root=str(retries)),
            retry_policy="Always",
            expression=f"lastRetry.exitCode not in {json.dumps(FINAL_STATUSES)}",
            backoff=m.Backoff(duration=f"{settings.retry_seconds}s"),
        ),
        **options,
    )


def _plan(settings: Settings) -> Container:
    arguments = ["plan", "--precision", settings.pod_precision, "--max-seeds", "{{workflow.parameters.max-seeds}}"]
    if settings.runs_per_gpu > 1:
        arguments += ["--runs-per-gpu", str(settings.runs_per_gpu)]
    arguments += ["--", "{{workflow.parameters.sweep}}"]
    outputs = _outputs({"plan": "", "prepare": "[]", "runs": "[]", "storage": "1Gi"})
    return _step(settings, "plan", arguments, outputs=outputs)


def _run(settings: Settings) -> Container:
    gpu = {}
    tolerations = []
    if settings.gpus:
        gpu[settings.gpu_resource] = "1"
        tolerations.append(m.Toleration(key=settings.gpu_resource, operator="Exists", effect="NoSchedule"))
    tolerations += [m.Toleration(**toleration.model_dump()) for toleration in settings.tolerations]

    arguments = ["execute", "{{inputs.parameters.plan}}", "{{inputs.parameters.label}}"]
    arguments += ["--threads", str(settings.cpu), "--checkpoint-seconds", f"{settings.checkpoint_seconds:g}"]
    arguments += ["--job", "{{workflow.uid}}", "--retries", "{{retries}}"]
    if settings.gpus:
        arguments.append("--needs-gpu")
    return _step(
        settings,
        "run",
        arguments,
        retries=RUN_RETRIES,
        inputs=[Parameter(name=name) for name in ("label", "plan", "storage")],
        outputs=_outputs({"box-ap": "none", "mask-ap": "none"}),
        resources={
            "requests": {"cpu": str(settings.cpu), "memory": settings.memory, **gpu},
            "limits": {"memory": settings.memory, **gpu},
        },
        pod_spec_patch=_SCRATCH,
        node_selector=settings.node_selector or None,
        tolerations=tolerations or None,
        annotations={"workflows.argoproj.io/progress": f"0/{names.PROGRESS_TOTAL}"},
    )


def _aggregate(settings: Settings) -> Container:
    # The UI shows a folder's index.html when the folder is not archived and its key ends in a slash.
    key = settings.key("reports/{{workflow.name}}/")
    report = S3Artifact(name="report", path=f"{OUTPUTS}/report", key=key, archive=NoneArchiveStrategy(), optional=True)
    arguments = ["aggregate", "{{inputs.parameters.plan}}"]
    return _step(settings, "aggregate", arguments, inputs=[Parameter(name="plan")], outputs=[*_outputs(), report])


def _data(settings: Settings) -> Container:
    """Not part of a sweep. `noisekit data --pod` makes it a workflow's entry point."""
    arguments = ["data", "--", "{{inputs.parameters.request}}"]
    inputs = [Parameter(name="request"), Parameter(name="storage")]
    return _step(settings, "data", arguments, inputs=inputs, outputs=_outputs(), pod_spec_patch=_SCRATCH)


def _dag() -> DAG:
    def planned(name: str) -> str:
        return f"{{{{tasks.plan.outputs.parameters.{name}}}}}"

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
        "initContainers": [{"name": "init", "securityContext": LOCKED_DOWN}],
        "containers": [{"name": "wait", "securityContext": LOCKED_DOWN}],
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
        artifact_repository_ref=m.ArtifactRepositoryRef(key=names.ARTIFACT_REPOSITORY),
        volumes=[
            m.Volume(name="scratch", empty_dir=m.EmptyDirVolumeSource()),
            m.Volume(name="shm", empty_dir=m.EmptyDirVolumeSource(medium="Memory")),
        ],
        templates=[_dag(), _plan(settings), _run(settings), _aggregate(settings), _data(settings)],
    ).to_dict()
    # Hera's `annotations` are the pod's. The UI's label for a node is an annotation of the template.
    (run,) = (step for step in template["spec"]["templates"] if step["name"] == "run")
    run["annotations"] = {"workflows.argoproj.io/display-name": "{{inputs.parameters.label}}"}
    return template


def _of_sweep(slug: str, sweep: str, max_seeds: int, origin: Origin | None = None) -> dict[str, Any]:
    """The mutex keeps workflows of one sweep from paying for the same runs twice."""
    mutex = f"noisekit-{slug}"
    if origin and origin.project != BUILT_IN:
        mutex += f"-{origin.project[: names.PROJECT_CHARACTERS]}"
    return {
        "labels": {names.SWEEP_LABEL: slug},
        "annotations": {names.ORIGIN_ANNOTATION: msgspec.json.encode(origin).decode()} if origin else None,
        "workflow_template_ref": m.WorkflowTemplateRef(name=names.TEMPLATE),
        "arguments": {"sweep": sweep, "max-seeds": str(max_seeds)},
        "synchronization": m.Synchronization(mutexes=[m.Mutex(name=mutex)]),
    }


def workflow(slug: str, sweep: str, origin: Origin | None = None) -> Manifest:
    """`sweep` is a built-in name or a key in the store."""
    return Workflow(generate_name=f"{slug}-", **_of_sweep(slug, sweep, max_seeds=0, origin=origin)).to_dict()


def data_workflow(name: str, request: str) -> Manifest:
    arguments = {"request": request, "storage": "16Gi"}  # room for the largest, Cityscapes
    fields: Manifest = _of_sweep(name, name, max_seeds=0) | {"arguments": arguments}
    return Workflow(generate_name=f"{name}-", entrypoint="data", **fields).to_dict()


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
