"""How a sweep's workflow is going, and its logs. Both need only the Kubernetes API."""

import queue
import threading
import time
from collections.abc import Iterator

import msgspec

from noisekit.errors import InputError, NoisekitError
from noisekit.pipelines import names, ownership
from noisekit.pipelines.cluster import Cluster, Object
from noisekit.pipelines.nodes import ENDED, StepNodes, parameters, pods_by_node, steps_of
from noisekit.pipelines.submit import ui_url
from noisekit.progress import Progress
from noisekit.sweep.lookup import Reference

POLL_SECONDS = 3
OUTAGE_SECONDS = 300  # without an answer from the API server, before a wait gives up
LAST_LINES_SECONDS = 60  # for a pod's log to end, once its workflow has


class Step(msgspec.Struct, frozen=True):
    step: str  # "plan", a run's label, or "aggregate"
    phase: str
    attempts: int
    percent: int | None
    box_ap: float | None
    mask_ap: float | None
    detail: str  # why it waits, or how it ended


class Status(msgspec.Struct, frozen=True):
    workflow: str
    phase: str
    detail: str
    url: str
    schedule: str | None
    steps: list[Step]


def status(cluster: Cluster, workflow: Object) -> Status:
    pods = pods_by_node(cluster, workflow)
    steps = [_step_status(step, pods) for step in steps_of(workflow)]
    schedule = _schedule(cluster, workflow)
    name = workflow["metadata"]["name"]
    state = workflow.get("status", {})
    return Status(
        workflow=name,
        phase=state.get("phase", "Pending"),
        detail=state.get("message", "") if state else "No Argo controller has taken it up yet.",
        url=ui_url(cluster, "workflows", name),
        schedule=schedule,
        steps=steps,
    )


def _step_status(step: StepNodes, pods: dict[str, Object]) -> Step:
    not_started = {"id": "", "phase": "Pending", "message": step.node.get("message", "")}
    attempt = step.attempts[-1] if step.attempts else not_started
    outputs = parameters(attempt.get("outputs"))
    phase = _phase(step.node, attempt)
    why_pending = _why_pending(pods.get(attempt["id"], {})) if phase == "Pending" else ""
    done, _, total = attempt.get("progress", "").partition("/")
    return Step(
        step=step.name,
        phase=phase,
        attempts=len(step.attempts),
        percent=int(done) if total == str(names.PROGRESS_TOTAL) else None,
        box_ap=_ap(outputs, "box-ap"),
        mask_ap=_ap(outputs, "mask-ap"),
        detail=why_pending or outputs.get("outcome") or attempt.get("message", ""),
    )


def _phase(node: Object, last_attempt: Object) -> str:
    if node["phase"] in ENDED:
        return node["phase"]
    if last_attempt["phase"] in ENDED:
        return "Retrying"
    return last_attempt["phase"]


def _ap(outputs: dict[str, str], name: str) -> float | None:
    text = outputs.get(name, "none")
    return None if text == "none" else float(text)


def _why_pending(pod: Object) -> str:
    state = pod.get("status", {})
    for condition in state.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            reason, _, _ = condition.get("message", "").partition(" preemption:")
            return reason
    for container in [*state.get("initContainerStatuses", ()), *state.get("containerStatuses", ())]:
        waiting = container["state"].get("waiting", {})
        if waiting.get("reason", "PodInitializing") != "PodInitializing":
            return f"{waiting['reason']}: {waiting.get('message', container['image'])}"
    return ""


def _schedule(cluster: Cluster, workflow: Object) -> str | None:
    """When the workflow's sweep is rerun, with the time zone."""
    slug = workflow["metadata"].get("labels", {}).get(names.SWEEP_LABEL)
    origin = ownership.origin_of(workflow)
    if not (slug and origin):
        return None
    cron = ownership.find_schedule(cluster, Reference(slug, origin=origin))
    if not cron:
        return None
    return " ".join([*cron["spec"]["schedules"], cron["spec"].get("timezone", "")])


def wait(cluster: Cluster, name: str, timeout: float | None, progress: Progress) -> Status:
    """Poll until a workflow ends. A sweep takes days, so a few minutes without the API server do not end the wait."""
    started_at = time.monotonic()
    answered_at = started_at
    last_lines: dict[str, str] = {}
    while True:
        try:
            current = status(cluster, cluster.workflow(name))
        except NoisekitError as error:
            if isinstance(error, InputError) or time.monotonic() - answered_at > OUTAGE_SECONDS:
                raise
        else:
            answered_at = time.monotonic()
            _note_changes(current.steps, last_lines, progress)
            if current.phase in ENDED:
                return current
        if timeout is not None and time.monotonic() - started_at > timeout:
            raise NoisekitError(f"{name} has not ended after {timeout:g} s. It goes on; see `noisekit status`.")
        time.sleep(POLL_SECONDS)


def _note_changes(steps: list[Step], last_lines: dict[str, str], progress: Progress) -> None:
    """`last_lines` has what was last said of each step, and is kept up to date."""
    for step in steps:
        line = f"{step.step}: {step.phase}. {step.detail}".strip()
        if last_lines.get(step.step) != line:
            last_lines[step.step] = line
            progress.note(line)


def logs(cluster: Cluster, workflow: Object, step: str | None, *, follow: bool) -> Iterator[tuple[str, str]]:
    """Each line of each pod that still exists, with the pod's step and attempt. `step` is the start of a name."""
    lines: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
    readers: dict[str, threading.Thread] = {}  # by node id

    def read(title: str, pod: str) -> None:
        try:
            for line in cluster.log(pod, follow=follow):
                if " argo=true" not in line:  # the executor's own
                    lines.put((title, line))
        except (KeyError, NoisekitError) as error:
            lines.put((title, f"(no log: {error})"))

    while True:
        pods = pods_by_node(cluster, workflow)
        for title, node_id in _started_attempts(workflow, step):
            if node_id in pods and node_id not in readers:
                reader = threading.Thread(target=read, args=(title, pods[node_id]["metadata"]["name"]), daemon=True)
                readers[node_id] = reader
                reader.start()
                if not follow:
                    reader.join()

        is_last_round = not follow or workflow.get("status", {}).get("phase") in ENDED
        if is_last_round:
            for reader in readers.values():
                reader.join(LAST_LINES_SECONDS)
        while not lines.empty():
            yield lines.get()
        if is_last_round:
            return
        time.sleep(POLL_SECONDS)
        workflow = cluster.workflow(workflow["metadata"]["name"])


def _started_attempts(workflow: Object, prefix: str | None) -> Iterator[tuple[str, str]]:
    """The title and node id of each. A `prefix` picks steps by whole parts of their names."""
    for step in steps_of(workflow):
        if prefix and not f"{step.name}-".startswith(f"{prefix}-"):
            continue
        for number, attempt in enumerate(step.attempts, 1):
            if attempt["phase"] != "Pending":
                title = f"{step.name} #{number}" if number > 1 else step.name
                yield title, attempt["id"]
