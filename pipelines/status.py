"""How a sweep's workflow is going. Losses and times come from the store, and all else from the Kubernetes API."""

import time
from collections.abc import Callable
from statistics import fmean

from msgspec.structs import replace

from noisekit.errors import InputError, NoisekitError
from noisekit.pipelines import endings, names, ownership
from noisekit.pipelines.cluster import Cluster, Object
from noisekit.pipelines.nodes import ENDED, StepNodes, has_ended, parameters, pods_by_node, steps_of
from noisekit.pipelines.submit import ui_url
from noisekit.progress import Progress
from noisekit.sweep.lookup import Reference
from noisekit.sweep.plan import JOINT, load_plan
from noisekit.sweep.run_folder import RunFolder
from noisekit.sweep.status import Status, Step, progress_of, seconds_left, step_of

POLL_SECONDS = 3
OUTAGE_SECONDS = 300  # without an answer from the API server, before a wait gives up


def status(cluster: Cluster, workflow: Object) -> Status:
    """With each run's loss and time left, for a user who can read the store."""
    brief = _brief_status(cluster, workflow)
    planned = [parameters(step.node.get("outputs")).get("plan") for step in steps_of(workflow) if step.name == "plan"]
    if not (planned and planned[0]):
        return brief
    try:
        store = cluster.settings.open_store(patient=False)
        plan = load_plan(store, planned[0])
        progress = progress_of(store, plan)
        runs = {run.label: step_of(RunFolder(store, plan, run), each, True) for run, each in progress.items()}
    except NoisekitError as error:
        return replace(brief, detail=f"{brief.detail} Losses and times are not shown: {error}".strip())
    steps = [_with_runs(step, runs) for step in brief.steps]
    return replace(brief, steps=steps, seconds_left=None if has_ended(workflow) else seconds_left(progress))


def _with_runs(step: Step, by_label: dict[str, Step]) -> Step:
    runs = [by_label[label] for label in step.step.split(JOINT) if label in by_label]
    losses = [run.loss for run in runs if run.loss is not None]
    times = [run.seconds_left for run in runs if run.seconds_left is not None and step.phase == "Running"]
    return replace(
        step,
        loss=fmean(losses) if losses else None,
        seconds_left=max(times, default=None),
        runs=runs if len(runs) > 1 else [],
    )


def _brief_status(cluster: Cluster, workflow: Object) -> Status:
    pods = pods_by_node(cluster, workflow)
    steps = [_step_status(step, pods) for step in steps_of(workflow)]
    name = workflow["metadata"]["name"]
    state = workflow.get("status", {})
    phase = state.get("phase", "Pending")
    detail = state.get("message", "") if state else "No Argo controller has taken it up yet."
    if workflow["spec"].get("shutdown") and has_ended(workflow):  # Argo has one that never began as Succeeded
        phase = "Stopped"
        detail = "Submitting it again goes on from its checkpoints."
    return Status(name, phase, detail, ui_url(cluster, "workflows", name), schedule_of(cluster, workflow), steps)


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
        detail=why_pending or _ending(attempt.get("message", ""), outputs.get("outcome")),
    )


def _ending(message: str, outcome: str | None) -> str:
    """A pod that was evicted knows only that it was told to stop."""
    return endings.shortage(message) or outcome or endings.false_start(message) or endings.plain(message)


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


def schedule_of(cluster: Cluster, workflow: Object) -> str | None:
    """When the workflow's sweep is rerun, with the time zone."""
    slug = workflow["metadata"].get("labels", {}).get(names.SWEEP_LABEL)
    origin = ownership.origin_of(workflow)
    if not (slug and origin):
        return None
    cron = ownership.find_schedule(cluster, Reference(slug, origin=origin))
    if not cron:
        return None
    return " ".join([*cron["spec"]["schedules"], cron["spec"].get("timezone", "")])


def wait(
    cluster: Cluster,
    name: str,
    timeout: float | None,
    progress: Progress,
    check: Callable[[Status], None] = lambda _: None,
) -> Status:
    """Poll until a workflow ends. A sweep takes days, so a few minutes without the API server do not end the wait."""
    started_at = time.monotonic()
    answered_at = started_at
    last_lines: dict[str, str] = {}
    while True:
        try:
            workflow = cluster.workflow(name)
            current = _brief_status(cluster, workflow)
        except NoisekitError as error:
            if isinstance(error, InputError) or time.monotonic() - answered_at > OUTAGE_SECONDS:
                raise
        else:
            answered_at = time.monotonic()
            _note_changes(current.steps, last_lines, progress)
            if has_ended(workflow):
                return current
            check(current)
        if timeout is not None and time.monotonic() - started_at > timeout:
            raise NoisekitError(f"{name} has not ended after {timeout:g} s. See `noisekit status {name}`.")
        time.sleep(POLL_SECONDS)


def _note_changes(steps: list[Step], last_lines: dict[str, str], progress: Progress) -> None:
    """`last_lines` has what was last said of each step, and is kept up to date."""
    for step in steps:
        line = f"{step.step}: {step.phase}. {step.detail}".strip()
        if last_lines.get(step.step) != line:
            last_lines[step.step] = line
            progress.note(line)
