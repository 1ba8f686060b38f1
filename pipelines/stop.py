"""Ending workflows so that their runs save their checkpoints."""

import time

from noisekit.errors import NoisekitError
from noisekit.pipelines.cluster import Cluster, Object
from noisekit.pipelines.nodes import ENDED, has_ended
from noisekit.pipelines.workflow import GRACE_SECONDS

POLL_SECONDS = 1
SLACK_SECONDS = 60


def stop(cluster: Cluster, workflows: list[Object]) -> list[str]:
    """Returns the names of those that had not ended, once they have and their pods are gone.

    Argo signals a pod by running a command in it, which a cluster may forbid. Deleting the pod signals it too.
    """
    names = [workflow["metadata"]["name"] for workflow in workflows if not has_ended(workflow)]
    for name in names:
        cluster.terminate(name)
    deadline = time.monotonic() + GRACE_SECONDS + SLACK_SECONDS
    for name in names:
        while _goes_on(cluster, name):
            if time.monotonic() > deadline:
                raise NoisekitError(f"{name} was told to stop, but has not yet. See `noisekit status`.")
            time.sleep(POLL_SECONDS)
    return names


def _goes_on(cluster: Cluster, name: str) -> bool:
    """It also deletes the pods that do, since Argo may start one more before it hears of the stop."""
    is_over = has_ended(cluster.workflow(name))
    pods = [pod for pod in cluster.pods(name) if pod["status"].get("phase") not in ENDED]
    for pod in pods:
        if "deletionTimestamp" not in pod["metadata"]:
            cluster.delete_pod(pod["metadata"]["name"])
    return bool(pods) or not is_over
