"""A workflow's logs: from its pods, and for those that are gone from the store."""

import queue
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from noisekit.errors import NoisekitError
from noisekit.pipelines import names
from noisekit.pipelines.cluster import Cluster, Object
from noisekit.pipelines.nodes import has_ended, pods_by_node, steps_of
from noisekit.pipelines.status import POLL_SECONDS
from noisekit.sweep.plan import JOINT

LAST_LINES_SECONDS = 60  # for a pod's log to end, once its workflow has
STARTED_AGAIN = "(this pod was lost, and another took its place)"


class _StoredLogs:
    def __init__(self, cluster: Cluster, workflow: str) -> None:
        self.store = cluster.settings.open_store(patient=False)
        self.folder = f"{names.LOGS}/{workflow}"
        self.failure: NoisekitError | None = None

    def before(self, node_id: str, uid: str) -> list[list[str]]:
        """Of the pods that had this one's name."""
        return [
            self._lines(name) for name in self._sizes(node_id) if not name.endswith((names.ARGOS_LOG, f"{uid}.log"))
        ]

    def all(self, node_id: str) -> list[list[str]]:
        """Argo's copy is of the last pod. Where that ended in order, it holds more than noisekit's own."""
        sizes = self._sizes(node_id)
        own = [name for name in sizes if not name.endswith(names.ARGOS_LOG)]
        of_last_pod = own[-1:] + [name for name in sizes if name not in own]
        chosen = own[:-1] + sorted(of_last_pod, key=sizes.__getitem__)[-1:]
        return list(map(self._lines, chosen))

    def _sizes(self, node_id: str) -> dict[str, int]:
        """By name, from the oldest. A pod's name ends in the same number as its node's id."""
        if self.failure:  # each try may take seconds
            raise self.failure
        try:
            listing = self.store.list(self.folder)
        except NoisekitError as error:
            self.failure = error
            raise
        _, _, number = node_id.rpartition("-")
        return {name: listing[name].size for name in sorted(listing) if f"-{number}/" in name}

    def _lines(self, name: str) -> list[str]:
        return self.store.get(f"{self.folder}/{name}").decode(errors="replace").splitlines()


def logs(cluster: Cluster, workflow: Object, step: str | None, *, follow: bool) -> Iterator[tuple[str, str]]:
    """Each line of each pod, with the pod's step and attempt. `step` is the start of a name."""
    name = workflow["metadata"]["name"]
    stored = _StoredLogs(cluster, name)
    lines: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
    readers: list[threading.Thread] = []
    seen: dict[str, set[str | None]] = defaultdict(set)  # by node id, the uids of its pods

    def read(title: str, log: Iterable[str]) -> None:
        for line in log:
            if " argo=true" not in line:  # the executor's own
                lines.put((title, line))

    while True:
        pods = pods_by_node(cluster, workflow)
        for title, node_id in _started_attempts(workflow, step):
            pod = pods.get(node_id)
            uid = pod["metadata"]["uid"] if pod else None
            if not seen[node_id]:
                log = _whole_log(cluster, stored, node_id, pod, follow)
            elif pod and uid not in seen[node_id] and pod["status"]["phase"] != "Pending":
                log = chain([STARTED_AGAIN], _pod_log(cluster, pod, follow))
            else:
                continue
            seen[node_id].add(uid)
            readers.append(threading.Thread(target=read, args=(title, log), daemon=True))
            readers[-1].start()
            if not follow:
                readers[-1].join()

        is_last_round = not follow or has_ended(workflow)
        if is_last_round:
            for reader in readers:
                reader.join(LAST_LINES_SECONDS)
        while not lines.empty():
            yield lines.get()
        if is_last_round:
            return
        time.sleep(POLL_SECONDS)
        workflow = cluster.workflow(name)


def _whole_log(cluster: Cluster, stored: _StoredLogs, node_id: str, pod: Object | None, follow: bool) -> Iterator[str]:
    """Argo replaces a pod whose node vanished by one of the same name, as the same attempt."""
    latest = _pod_log(cluster, pod, follow) if pod else iter(())
    first_line = next(latest, None)
    if pod and first_line is not None:
        with suppress(NoisekitError):  # for a user who may read only the cluster
            for log in stored.before(node_id, pod["metadata"]["uid"]):
                yield from [*log, STARTED_AGAIN]
        yield from chain([first_line], latest)
        return
    try:
        *earlier, last = stored.all(node_id) or [["(no log)"]]
    except NoisekitError as error:
        yield f"(its pod has no log, and the store's copy cannot be read: {error})"
        return
    for log in earlier:
        yield from [*log, STARTED_AGAIN]
    yield from last


def _pod_log(cluster: Cluster, pod: Object, follow: bool) -> Iterator[str]:
    """A pod may still be listed when its node no longer answers."""
    has_lines = False
    try:
        for line in cluster.log(pod["metadata"]["name"], follow=follow):
            has_lines = True
            yield line
    except (KeyError, NoisekitError) as error:
        if has_lines:
            yield f"(the log broke off: {error})"


def _started_attempts(workflow: Object, prefix: str | None) -> Iterator[tuple[str, str]]:
    """The title and node id of each. A `prefix` picks steps by whole parts of the names of their runs."""
    for step in steps_of(workflow):
        if prefix and not any(f"{label}-".startswith(f"{prefix}-") for label in [step.name, *step.name.split(JOINT)]):
            continue
        for number, attempt in enumerate(step.attempts, 1):
            if attempt["phase"] != "Pending":
                title = f"{step.name} #{number}" if number > 1 else step.name
                yield title, attempt["id"]
