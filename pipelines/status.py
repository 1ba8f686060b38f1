"""How a sweep's workflow is going, and its logs. Both need only the Kubernetes API."""

import base64
import gzip
import json
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TypedDict

from noisekit.errors import InputError, NoisekitError
from noisekit.pipelines import names, ownership
from noisekit.pipelines.cluster import Cluster, Object
from noisekit.pipelines.submit import ui_url
from noisekit.progress import Progress
from noisekit.sweep.lookup import Reference

ENDED = ("Succeeded", "Failed", "Error")
POLL_SECONDS = 3
NODE_ID = "workflows.argoproj.io/node-id"


class Step(TypedDict):
    step: str  # "plan", a run's label, or "aggregate"
    phase: str
    attempts: int
    percent: int | None
    box_ap: float | None
    mask_ap: float | None
    detail: str  # why it waits, or how it ended


class Status(TypedDict):
    workflow: str
    phase: str
    detail: str
    url: str
    schedule: str | None
    steps: list[Step]


def _parameters(holder: Object | None) -> dict[str, str]:
    return {each["name"]: each.get("value", "") for each in (holder or {}).get("parameters", ())}


def _nodes(workflow: Object) -> dict[str, Object]:
    state = workflow.get("status", {})
    packed = state.get("compressedNodes")
    return json.loads(gzip.decompress(base64.b64decode(packed))) if packed else state.get("nodes", {})


def _steps(nodes: dict[str, Object]) -> dict[str, tuple[Object, list[Object]]]:
    """By name, each step's node and those of its attempts, in the order of the work."""
    steps: dict[str, tuple[Object, list[Object]]] = {}
    for node in nodes.values():
        if node["type"] == "Retry":
            name = _parameters(node.get("inputs")).get("label") or node["templateName"]
            steps[name] = node, [nodes[child] for child in node.get("children", ()) if nodes[child]["type"] == "Pod"]

    def place(name: str) -> tuple[int, int]:
        node = steps[name][0]
        index = node["name"].partition("(")[2].partition(":")[0]
        return ("data", "plan", "run", "aggregate").index(node["templateName"]), -1 if name == "refiner" else int(
            index or 0
        )

    return {name: steps[name] for name in sorted(steps, key=place)}


def _why_pending(pod: Object) -> str:
    state = pod.get("status", {})
    for condition in state.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return condition.get("message", "").partition(" preemption:")[0]
    for container in [*state.get("initContainerStatuses", ()), *state.get("containerStatuses", ())]:
        waiting = container["state"].get("waiting", {})
        if waiting.get("reason", "PodInitializing") != "PodInitializing":
            return f"{waiting['reason']}: {waiting.get('message', container['image'])}"
    return ""


def _pods(cluster: Cluster, workflow: Object) -> dict[str, Object]:
    return {pod["metadata"]["annotations"][NODE_ID]: pod for pod in cluster.pods(workflow["metadata"]["name"])}


def status(cluster: Cluster, workflow: Object) -> Status:
    pods, steps = _pods(cluster, workflow), []
    for name, (node, attempts) in _steps(_nodes(workflow)).items():
        last = attempts[-1] if attempts else {"id": "", "phase": "Pending", "message": node.get("message", "")}
        outputs = _parameters(last.get("outputs"))
        phase = node["phase"] if node["phase"] in ENDED else "Retrying" if last["phase"] in ENDED else last["phase"]
        waiting = _why_pending(pods.get(last["id"], {})) if phase == "Pending" else ""
        done, _, total = last.get("progress", "").partition("/")
        box, mask = (
            None if (text := outputs.get(key, "none")) == "none" else float(text) for key in ("box-ap", "mask-ap")
        )
        steps.append(
            Step(
                step=name,
                phase=phase,
                attempts=len(attempts),
                percent=int(done) if total == str(names.PROGRESS_TOTAL) else None,
                box_ap=box,
                mask_ap=mask,
                detail=waiting or outputs.get("outcome") or last.get("message", ""),
            )
        )
    metadata, state = workflow["metadata"], workflow.get("status", {})
    slug = metadata.get("labels", {}).get(names.SWEEP_LABEL)
    origin = ownership.origin_of(workflow)
    cron = ownership.find_schedule(cluster, Reference(slug, origin=origin)) if slug and origin else None
    return Status(
        workflow=metadata["name"],
        phase=state.get("phase", "Pending"),
        detail=state.get("message", "") if state else "No Argo controller has taken it up yet.",
        url=ui_url(cluster, "workflows", metadata["name"]),
        schedule=" ".join([*cron["spec"]["schedules"], cron["spec"].get("timezone", "")]) if cron else None,
        steps=steps,
    )


def wait(cluster: Cluster, name: str, timeout: float | None, progress: Progress) -> Status:
    """Poll until a workflow ends. A sweep takes days, so a few minutes without the API server do not end the wait."""
    started = answered = time.monotonic()
    said: dict[str, str] = {}
    while True:
        try:
            current, answered = status(cluster, cluster.workflow(name)), time.monotonic()
        except NoisekitError as error:
            if isinstance(error, InputError) or time.monotonic() - answered > 300:
                raise
        else:
            for step in current["steps"]:
                line = f"{step['step']}: {step['phase']}. {step['detail']}".strip()
                if said.get(step["step"]) != line:
                    said[step["step"]] = line
                    progress.note(line)
            if current["phase"] in ENDED:
                return current
        if timeout is not None and time.monotonic() - started > timeout:
            raise NoisekitError(f"{name} has not ended after {timeout:g} s. It goes on; see `noisekit status`.")
        time.sleep(POLL_SECONDS)


def logs(cluster: Cluster, workflow: Object, step: str | None, *, follow: bool) -> Iterator[tuple[str, str]]:
    """Each line of each pod that still exists, with the pod's step and attempt. `step` is the start of a name."""
    seen: set[str] = set()
    lines: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
    readers: list[threading.Thread] = []

    def read(title: str, pod: str) -> None:
        try:
            for line in cluster.log(pod, follow=follow):
                if " argo=true" not in line:  # the executor's own
                    lines.put((title, line))
        except (KeyError, NoisekitError) as error:
            lines.put((title, f"(no log: {error})"))

    while True:
        pods = _pods(cluster, workflow)
        for name, (_, attempts) in _steps(_nodes(workflow)).items():
            for number, attempt in enumerate(attempts if f"{name}-".startswith(f"{step}-" if step else "") else (), 1):
                if attempt["id"] in pods and attempt["id"] not in seen and attempt["phase"] != "Pending":
                    seen.add(attempt["id"])
                    title = f"{name} #{number}" if number > 1 else name
                    readers.append(
                        threading.Thread(
                            target=read, args=(title, pods[attempt["id"]]["metadata"]["name"]), daemon=True
                        )
                    )
                    readers[-1].start()
                    readers[-1].join(0 if follow else None)
        ended = not follow or workflow.get("status", {}).get("phase") in ENDED
        for reader in readers if ended else ():
            reader.join(60)
        with suppress(queue.Empty):
            while True:
                yield lines.get_nowait()
        if ended:
            return
        time.sleep(POLL_SECONDS)
        workflow = cluster.workflow(workflow["metadata"]["name"])
