"""A workflow's steps, as Argo records them in its status."""

import base64
import gzip
import json
from typing import NamedTuple

from noisekit.pipelines.cluster import Cluster, Object

ENDED = ("Succeeded", "Failed", "Error")
NODE_ID = "workflows.argoproj.io/node-id"
TEMPLATE_ORDER = ("data", "plan", "trial", "rehearse", "run", "aggregate")


class StepNodes(NamedTuple):
    name: str
    node: Object  # the one that retries
    attempts: list[Object]  # a node for each pod


def has_ended(workflow: Object) -> bool:
    return workflow.get("status", {}).get("phase") in ENDED


def parameters(holder: Object | None) -> dict[str, str]:
    """The values of a node's inputs or outputs, by name."""
    if not holder:
        return {}
    return {parameter["name"]: parameter.get("value", "") for parameter in holder.get("parameters", ())}


def steps_of(workflow: Object) -> list[StepNodes]:
    """In the order of the work."""
    nodes = _nodes(workflow)
    steps = {}
    for node in nodes.values():
        if node["type"] == "Retry":
            name = parameters(node.get("inputs")).get("label") or node["templateName"]
            children = [nodes[child] for child in node.get("children", ())]
            attempts = [child for child in children if child["type"] == "Pod"]
            steps[name] = StepNodes(name, node, attempts)
    return sorted(steps.values(), key=_place)


def pods_by_node(cluster: Cluster, workflow: Object) -> dict[str, Object]:
    """The pods that still exist, by their node's id."""
    pods = cluster.pods(workflow["metadata"]["name"])
    return {pod["metadata"]["annotations"][NODE_ID]: pod for pod in pods}


def _nodes(workflow: Object) -> dict[str, Object]:
    state = workflow.get("status", {})
    if packed := state.get("compressedNodes"):
        return json.loads(gzip.decompress(base64.b64decode(packed)))
    return state.get("nodes", {})


def _place(step: StepNodes) -> tuple[int, int]:
    stage = TEMPLATE_ORDER.index(step.node["templateName"])
    if step.name == "refiner":  # it shares the runs' template, and comes before them
        return stage, -1
    # Argo names the items of a loop `run(INDEX:ITEM)`.
    _, _, item = step.node["name"].partition("(")
    index, _, _ = item.partition(":")
    return stage, int(index or 0)
