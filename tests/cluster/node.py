"""The cluster's only stand-in: a node that runs the pods which the real scheduler binds to it.

It does not cover image pulls, Services, resource limits, probes, a real GPU, or `exec`.

A word in a pod's name spoils it: an `unpulled` one never gets its image, a `broken` one that is to train finds no
noisekit in it, and a `driverless` one has no GPU.
"""

import base64
import platform
import signal
import ssl
import subprocess
import threading
import time
import traceback
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.cluster.control_plane import SERVER
from tests.cluster.sandbox import Sandbox

NAME, LOG_PORT = "node", 10250
CAPACITY = {"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "100Gi", "nvidia.com/gpu": "2"}
MERGE = {"Content-Type": "application/merge-patch+json"}


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Pod(threading.Thread):
    def __init__(self, node, manifest):
        super().__init__(daemon=True)
        self.node, self.manifest, self.spec, self.api = node, manifest, manifest["spec"], node.plane.session()
        self.name, self.uid = manifest["metadata"]["name"], manifest["metadata"]["uid"]
        self.base = f"{SERVER}/api/v1/namespaces/{manifest['metadata']['namespace']}"
        self.folder, self.sandboxes, self.states, self.deadline = node.folder / self.uid, {}, {}, None
        self.eviction = {}

    def log(self, container):
        return self.folder / f"{container}.log"

    def signal(self, number):
        for sandbox in list(self.sandboxes.values()):
            sandbox.signal(number)

    def terminate(self, grace):
        if self.deadline is None:
            self.deadline = time.monotonic() + grace
            self.signal(signal.SIGTERM)

    def evict(self, message):
        self.eviction = {"reason": "Evicted", "message": message}
        self.terminate(0)

    def vanish(self):
        """Its node is gone without a word, and Kubernetes then collects the pod."""
        self._report = lambda phase: None
        self.signal(signal.SIGKILL)
        self.api.delete(f"{self.base}/pods/{self.name}", params={"gracePeriodSeconds": 0}, timeout=30)

    def _wait_for_an_image_that_never_comes(self):
        for each in self.spec["containers"]:
            self.states[each["name"]] = {"waiting": {"reason": "ImagePullBackOff", "message": each["image"]}}
        self._report("Pending")
        while not self.deadline:
            time.sleep(0.1)

    def run(self):
        try:
            if "unpulled" in self.name:
                return self._wait_for_an_image_that_never_comes()
            for volume in self.spec.get("volumes", ()):
                self._fill(self.folder / volume["name"], volume)
            stages = [*([each] for each in self.spec.get("initContainers", ())), self.spec["containers"]]
            passed = all(self._run_together(stage) for stage in stages)
            self._report("Succeeded" if passed else "Failed")
        except Exception:
            self.node.errors.append(traceback.format_exc())
            self._report("Failed")

    def _run_together(self, containers):
        if self.deadline:
            return False
        started, running = _now(), {each["name"]: self._start(each) for each in containers}
        self.sandboxes |= running
        self.states |= {name: {"running": {"startedAt": started}} for name in running}
        phase, statuses = "Running" if containers == self.spec["containers"] else "Pending", []
        self._report(phase)
        while running:
            time.sleep(0.1)
            if self.deadline and time.monotonic() > self.deadline:
                self.signal(signal.SIGKILL)
            for name in [name for name, sandbox in running.items() if sandbox.process.poll() is not None]:
                statuses.append(status := running.pop(name).process.returncode)
                ending = {"exitCode": status, "reason": "Error" if status else "Completed"}
                ending["message"] = self.log(f"{name}-termination").read_text()
                self.states[name] = {"terminated": ending | {"startedAt": started, "finishedAt": _now()}}
                if running:
                    self._report(phase)
        return not any(statuses)

    def _report(self, phase):
        def statuses(key):
            waiting = {"waiting": {"reason": "PodInitializing"}}
            common = {"imageID": "", "ready": False, "restartCount": 0}
            return [
                common | {"name": each["name"], "image": each["image"], "state": self.states.get(each["name"], waiting)}
                for each in self.spec.get(key, ())
            ]

        status = {
            "phase": phase,
            "initContainerStatuses": statuses("initContainers"),
            "containerStatuses": statuses("containers"),
        }
        if phase == "Failed":
            status |= self.eviction
        response = self.api.patch(
            f"{self.base}/pods/{self.name}/status", json={"status": status}, headers=MERGE, timeout=30
        )
        assert response.ok or response.status_code == 404, response.text

    def _data(self, kind, name):
        data = self.api.get(f"{self.base}/{kind}/{name}", timeout=30).json()["data"]
        return {key: base64.b64decode(value).decode() if kind == "secrets" else value for key, value in data.items()}

    def _field(self, reference):
        return self.manifest["metadata"][reference["fieldPath"].removeprefix("metadata.")]

    def _fill(self, folder, source):
        folder.mkdir(parents=True, exist_ok=True)
        files = {}
        for part in source.get("projected", {}).get("sources", ()):
            self._fill(folder, part)
        for key, kind in (("secret", "secrets"), ("configMap", "configmaps")):
            if own := source.get(key):
                data = self._data(kind, own.get("secretName") or own["name"])
                files = {item["path"]: data[item["key"]] for item in own["items"]} if "items" in own else data
        if own := source.get("downwardAPI"):
            files = {item["path"]: self._field(item["fieldRef"]) for item in own["items"]}
        if own := source.get("serviceAccountToken"):
            url = f"{self.base}/serviceaccounts/{self.spec['serviceAccountName']}/token"
            files = {own["path"]: self.api.post(url, json={"spec": {}}, timeout=30).json()["status"]["token"]}
        for name, text in files.items():
            (folder / name).write_text(text)

    def _start(self, container):
        environment = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443"}
        for variable in container.get("env", ()):
            source = variable.get("valueFrom", {})
            if secret := source.get("secretKeyRef"):
                environment[variable["name"]] = self._data("secrets", secret["name"])[secret["key"]]
            else:
                environment[variable["name"]] = self._field(source["fieldRef"]) if source else variable.get("value", "")
        mounts = []
        for mount in container.get("volumeMounts", ()):
            (path := self.folder / mount["name"] / mount.get("subPath", "")).mkdir(exist_ok=True)
            mounts.append((path, mount["mountPath"], not mount.get("readOnly")))
        (termination := self.log(f"{container['name']}-termination")).touch()
        mounts.append((termination, container["terminationMessagePath"], True))
        if "broken" in self.name and "execute" in container.get("args", ()):
            environment["PATH"] = "/nowhere"
        if self.node.cpu_stands_in and "driverless" not in self.name and "args" in container:
            container = container | {"args": [each for each in container["args"] if each != "--needs-gpu"]}
        user = self.spec["securityContext"]["runAsUser"]
        return Sandbox(container, user, environment, mounts, self.log(container["name"]))


class Node:
    def __init__(self, plane, folder):
        self.plane, self.folder, self.api = plane, folder, plane.session()
        self.pods, self.errors, self.stopping = {}, [], threading.Event()
        self.cpu_stands_in = True  # for the GPUs that it claims. If not, it is a node whose driver is missing.

    def register(self):
        status = {
            "capacity": CAPACITY,
            "allocatable": CAPACITY,
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": LOG_PORT}},
        }
        labels = {"pool": "gpu", "kubernetes.io/arch": "arm64" if platform.machine() == "aarch64" else "amd64"}
        url, metadata = f"{SERVER}/api/v1/nodes", {"name": NAME, "labels": labels}
        self.api.post(url, json={"metadata": metadata, "status": status}, timeout=30).raise_for_status()
        self.api.patch(f"{url}/{NAME}", json={"spec": {"taints": None}}, headers=MERGE, timeout=30).raise_for_status()

    def serve_pods(self):
        query = {"fieldSelector": f"spec.nodeName={NAME}"}
        while not self.stopping.wait(0.4):
            for manifest in self.api.get(f"{SERVER}/api/v1/pods", params=query, timeout=60).json()["items"]:
                metadata = manifest["metadata"]
                if not (pod := self.pods.get(metadata["uid"])):
                    pod = self.pods[metadata["uid"]] = Pod(self, manifest)
                    pod.start()
                if "deletionTimestamp" in metadata:
                    pod.terminate(metadata["deletionGracePeriodSeconds"])
                    if not pod.is_alive():
                        self.api.delete(f"{pod.base}/pods/{pod.name}", params={"gracePeriodSeconds": 0}, timeout=30)


def _log_server(node):
    class Logs(BaseHTTPRequestHandler):
        def do_GET(self):
            path, _, query = self.path.partition("?")
            *_, name, container = path.split("/")
            pod = next(pod for pod in reversed(node.pods.values()) if pod.name == name)
            self.send_response(200)
            self.end_headers()
            with pod.log(container).open("rb") as log:
                while "follow=true" in query and pod.is_alive():
                    self.wfile.write(log.read())
                    pod.join(0.3)
                self.wfile.write(log.read())

        def log_message(self, *arguments):
            pass

    pem = node.folder / "node.pem"
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "rsa:2048",
        "-nodes",
        "-subj",
        "/CN=node",
        "-keyout",
        pem,
        "-out",
        pem,
    ]
    subprocess.run(command, check=True, capture_output=True, timeout=60)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    server = ThreadingHTTPServer(("127.0.0.1", LOG_PORT), Logs)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return server


@contextmanager
def running_node(plane, folder):
    node = Node(plane, folder)
    node.register()
    server = _log_server(node)
    threads = [threading.Thread(target=target, daemon=True) for target in (node.serve_pods, server.serve_forever)]
    for thread in threads:
        thread.start()
    try:
        yield node
    finally:
        node.stopping.set()
        server.shutdown()
        threads[0].join(60)
        for pod in node.pods.values():
            pod.terminate(0)
        for pod in node.pods.values():
            pod.join(30)
    assert not node.errors, node.errors[0]
