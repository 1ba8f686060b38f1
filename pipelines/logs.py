"""A workflow's logs: from its pods, and for those that are gone from the store."""

import queue
import threading
import time
from collections.abc import Iterable, Iterator

from noisekit.errors import NoisekitError
from noisekit.pipelines import names
from noisekit.pipelines.cluster import Cluster, Object
from noisekit.pipelines.nodes import has_ended, pods_by_node, steps_of
from noisekit.pipelines.status import POLL_SECONDS
from noisekit.sweep.plan import JOINT

LAST_LINES_SECONDS = 60  # for a pod's log to end, once its workflow has


def logs(cluster: Cluster, workflow: Object, step: str | None, *, follow: bool) -> Iterator[tuple[str, str]]:
    """Each line of each pod, with the pod's step and attempt. `step` is the start of a name."""
    name = workflow["metadata"]["name"]
    lines: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
    readers: dict[str, threading.Thread] = {}  # by node id

    def read(title: str, node_id: str, pod: Object | None) -> None:
        for line in _log_of(cluster, name, node_id, pod, follow):
            if " argo=true" not in line or " level=error" in line.lower():  # the executor's own
                lines.put((title, line))

    while True:
        pods = pods_by_node(cluster, workflow)
        for title, node_id in _started_attempts(workflow, step):
            if node_id not in readers:
                reader = threading.Thread(target=read, args=(title, node_id, pods.get(node_id)), daemon=True)
                readers[node_id] = reader
                reader.start()
                if not follow:
                    reader.join()

        is_last_round = not follow or has_ended(workflow)
        if is_last_round:
            for reader in readers.values():
                reader.join(LAST_LINES_SECONDS)
        while not lines.empty():
            yield lines.get()
        if is_last_round:
            return
        time.sleep(POLL_SECONDS)
        workflow = cluster.workflow(name)


def _log_of(cluster: Cluster, workflow: str, node_id: str, pod: Object | None, follow: bool) -> Iterator[str]:
    """A pod may still be listed when its node no longer answers."""
    has_lines = False
    try:
        for line in cluster.log(pod["metadata"]["name"], follow=follow) if pod else ():
            has_lines = True
            yield line
    except (KeyError, NoisekitError) as error:
        if has_lines:
            yield f"(the log broke off: {error})"
    if not has_lines:
        yield from _stored_log(cluster, workflow, node_id)


def _stored_log(cluster: Cluster, workflow: str, node_id: str) -> Iterable[str]:
    """A pod's name ends in the same number as its node's id."""
    _, _, number = node_id.rpartition("-")
    folder = f"{names.LOGS}/{workflow}"
    try:
        store = cluster.settings.open_store(patient=False)
        for name in store.list(folder):
            if name.endswith(f"-{number}/{names.LOG_FILE}"):
                return store.get(f"{folder}/{name}").decode(errors="replace").splitlines()
    except NoisekitError as error:
        return [f"(its pod has no log, and the store's copy cannot be read: {error})"]
    return ["(no log)"]


def _started_attempts(workflow: Object, prefix: str | None) -> Iterator[tuple[str, str]]:
    """The title and node id of each. A `prefix` picks steps by whole parts of the names of their runs."""
    for step in steps_of(workflow):
        if prefix and not any(f"{label}-".startswith(f"{prefix}-") for label in [step.name, *step.name.split(JOINT)]):
            continue
        for number, attempt in enumerate(step.attempts, 1):
            if attempt["phase"] != "Pending":
                title = f"{step.name} #{number}" if number > 1 else step.name
                yield title, attempt["id"]
