"""Which workflows and schedules are a sweep's, where several projects in a namespace give their sweeps one name."""

import msgspec

from noisekit.errors import InputError
from noisekit.pipelines import names
from noisekit.pipelines.cluster import Cluster, Object
from noisekit.sweep.lookup import Reference
from noisekit.sweep.origin import BUILT_IN, Origin
from noisekit.sweep.requests import PROJECT_CHARACTERS, is_key


def origin_of(item: Object) -> Origin | None:
    """A workflow from the UI's form has none."""
    text = item["metadata"].get("annotations", {}).get(names.ORIGIN_ANNOTATION)
    return msgspec.json.decode(text, type=Origin) if text else None


def _slug_of(item: Object) -> str | None:
    """A workflow from the UI's form has no label, only its parameter."""
    if label := item["metadata"].get("labels", {}).get(names.SWEEP_LABEL):
        return label
    for parameter in item["spec"].get("arguments", {}).get("parameters", ()):
        if parameter["name"] == "sweep":
            value = parameter.get("value", "")
            return value.split("/")[1] if is_key(value) else value
    return None


def _is_owned(item: Object, origin: Origin) -> bool:
    made_from = origin_of(item)
    return made_from is not None and origin.owns(made_from)


def _project_of(item: Object) -> str | None:
    origin = origin_of(item)
    return origin.project if origin else None


def _may_be_built_in(item: Object) -> bool:
    return _project_of(item) in (None, BUILT_IN)


def _of_one_project(items: list[Object], slug: str) -> list[Object]:
    """The objects that a bare name means."""
    origins = {origin.project: origin for origin in map(origin_of, items) if origin}
    if BUILT_IN in origins:
        return [item for item in items if _may_be_built_in(item)]
    if len(origins) > 1:
        listed = ", ".join(origin.file for origin in origins.values())
        raise InputError(f"Several projects here have a sweep called {slug}: {listed}. Give the sweep's file.")
    return items


def workflows_of(cluster: Cluster, sweep: Reference) -> list[Object]:
    """Newest first, and at least one. A workflow's own name finds it too."""
    everything = cluster.workflows()
    named = [workflow for workflow in everything if _slug_of(workflow) == sweep.slug]
    if sweep.origin:
        workflows = [workflow for workflow in named if _is_owned(workflow, sweep.origin)]
        if sweep.with_earlier_versions:
            project = sweep.origin.project
            workflows = [each for each in everything if each in workflows or _project_of(each) == project]
    else:
        workflows = _of_one_project(named, sweep.slug)
        if not workflows:
            workflows = [workflow for workflow in everything if workflow["metadata"]["name"] == sweep.slug]
    if not workflows:
        raise _no_workflow(cluster, sweep, named)
    return workflows


def latest_of(workflows: list[Object]) -> Object:
    """The newest, unless that only waits for an older one."""
    running = [workflow for workflow in workflows if workflow.get("status", {}).get("phase") == "Running"]
    return running[0] if running else workflows[0]


def _no_workflow(cluster: Cluster, sweep: Reference, namesakes: list[Object]) -> InputError:
    if find_schedule(cluster, sweep):
        advice = "It is scheduled, and has not fired yet."
    elif namesakes:
        name = namesakes[0]["metadata"]["name"]
        advice = f"Submit it first. The workflow {name} is from another sweep file, or from other settings or labels."
    else:
        advice = "Submit it first."
    return InputError(f"The namespace {cluster.namespace} has no workflow of {sweep.file or sweep.slug}. {advice}")


def find_schedule(cluster: Cluster, sweep: Reference) -> Object | None:
    """A sweep file keeps its schedule when it is edited, so that scheduling it again replaces that."""
    named = cluster.cron_workflows(f"{names.SWEEP_LABEL}={sweep.slug}")
    if sweep.origin is None:
        schedules = _of_one_project(named, sweep.slug)
        return schedules[0] if schedules else None
    for cron in named:
        made_from = origin_of(cron)
        if made_from is None or made_from.project == sweep.origin.project or sweep.origin.owns(made_from):
            return cron
    return None


def schedule_name(cluster: Cluster, sweep: Reference) -> str:
    """That of the sweep's schedule, or else one that is free."""
    if cron := find_schedule(cluster, sweep):
        return cron["metadata"]["name"]
    if sweep.origin and cluster.cron_workflow(sweep.slug):
        return f"{sweep.slug}-{sweep.origin.project[:PROJECT_CHARACTERS]}".rstrip("-")
    return sweep.slug
