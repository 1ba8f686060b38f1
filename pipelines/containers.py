"""One step of a workflow as a container: what it asks of a node, what it is told, and when it is tried again."""

import json
from typing import Any

from hera.workflows import Container, Parameter
from hera.workflows import models as m
from kubernetes.utils import parse_quantity

from noisekit.limits import THREAD_VARIABLES
from noisekit.pipelines import endings, names
from noisekit.pipelines.settings import NodeSelector, Settings

OUTPUTS = "/tmp/outputs"
LOG_FOLDER = names.LOGS + "/{{workflow.name}}/{{pod.name}}"
RETRIES = 3
LONGEST_PAUSE = 300  # seconds before a retry. Each pause is twice the last, up to this.
CPU_STEP_THREADS = 2
CPU_STEP_DISK = "3Gi"  # for images from S3 that wait to be packed, or a report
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


def _environment(settings: Settings, threads: int) -> list[m.EnvVar]:
    values = {"NOISEKIT_STORE": settings.store_uri, "AWS_DEFAULT_REGION": settings.region, "HOME": "/tmp"}
    values |= dict.fromkeys(THREAD_VARIABLES, str(threads))  # a pod sees all of its node's cores
    values[names.LOG_VARIABLE] = LOG_FOLDER
    values[names.LAST_POD_VARIABLE] = "{{lastRetry.message}}"
    if settings.endpoint:
        values["AWS_ENDPOINT_URL_S3"] = settings.endpoint
    variables = [m.EnvVar(name=name, value=value) for name, value in values.items()]
    uid = m.EnvVarSource(field_ref=m.ObjectFieldSelector(field_path="metadata.uid"))
    variables.append(m.EnvVar(name=names.UID_VARIABLE, value_from=uid))
    if settings.credentials_secret:
        for key in (names.ACCESS_KEY, names.SECRET_KEY):
            secret = m.SecretKeySelector(name=settings.credentials_secret, key=key)
            variables.append(m.EnvVar(name=key, value_from=m.EnvVarSource(secret_key_ref=secret)))
    return variables


def step_outputs(defaults: dict[str, str] | None = None) -> list[Any]:
    """`outcome`, and a step's other outputs. Each has a default, since a pod that is lost writes none."""
    defaults = {"outcome": ""} | (defaults or {})
    return [
        Parameter(name=name, value_from=m.ValueFrom(path=f"{OUTPUTS}/{name}", default=default))
        for name, default in defaults.items()
    ]


def _on_nodes(selector: NodeSelector) -> m.Affinity | None:
    terms = [{"key": label, "operator": "In", "values": values} for label, values in selector.items()]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": terms}]}}
    return m.Affinity.model_validate({"nodeAffinity": required}) if terms else None


def _step(
    settings: Settings, name: str, arguments: list[str], threads: int, retries: int, resources: Manifest, **options: Any
) -> Container:
    """A container that calls `noisekit step` with `arguments`."""
    verb, *verb_arguments = arguments
    return Container(
        name=name,
        image=settings.image,
        command=["noisekit", "step"],
        args=[verb, "--outputs", OUTPUTS, *verb_arguments],
        env=_environment(settings, threads),
        security_context=m.SecurityContext.model_validate(LOCKED_DOWN),
        volume_mounts=[
            m.VolumeMount(name="scratch", mount_path="/tmp"),
            m.VolumeMount(name="shm", mount_path="/dev/shm"),
        ],
        resources=m.ResourceRequirements.model_validate(resources),
        # A deleted pod is an Error and an evicted one a Failure, so the policy takes both and the expression decides.
        retry_strategy=m.RetryStrategy(
            limit=m.IntOrString(root=str(retries)),
            retry_policy="Always",
            expression=endings.retry_expression(),
            backoff=m.Backoff(
                duration=f"{settings.retry_seconds}s",
                factor=m.IntOrString(root="2"),
                cap=f"{max(LONGEST_PAUSE, settings.retry_seconds)}s",
            ),
        ),
        **options,
    )


def cpu_step(
    settings: Settings,
    name: str,
    arguments: list[str],
    *,
    retries: int = RETRIES,
    disk: str = CPU_STEP_DISK,
    **options: Any,
) -> Container:
    memory = settings.cpu_step_memory
    resources = {
        "requests": {"cpu": "500m", "memory": memory, "ephemeral-storage": disk},
        "limits": {"memory": max(memory, settings.memory, key=parse_quantity)},
    }
    nodes = _on_nodes(settings.selecting(settings.cpu_step_node_selector))
    return _step(settings, name, arguments, CPU_STEP_THREADS, retries, resources, affinity=nodes, **options)


def gpu_step(settings: Settings, name: str, arguments: list[str], retries: int, **options: Any) -> Container:
    """It takes the parameter `storage`. Without GPUs, it is a step that trains on the CPU."""
    gpu = {}
    tolerations = []
    arguments = [*arguments, "--threads", str(settings.cpu)]
    if settings.gpus:
        gpu[settings.gpu_resource] = "1"
        tolerations.append(m.Toleration(key=settings.gpu_resource, operator="Exists", effect="NoSchedule"))
        arguments.append("--needs-gpu")
    tolerations += [m.Toleration(**toleration.model_dump()) for toleration in settings.tolerations]
    resources = {
        "requests": {"cpu": str(settings.cpu), "memory": settings.memory, **gpu},
        "limits": {"memory": settings.memory, **gpu},
    }
    options |= {
        "pod_spec_patch": _SCRATCH,
        "affinity": _on_nodes(settings.selecting(settings.node_selector)),
        "tolerations": tolerations or None,
    }
    return _step(settings, name, arguments, settings.cpu, retries, resources, **options)


def step_inputs(*parameters: str) -> list[Any]:
    return [Parameter(name=name) for name in parameters]
