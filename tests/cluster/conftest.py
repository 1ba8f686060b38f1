"""One cluster for all the tests. An administrator makes the namespace; after that, no one has more than it."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from noisekit.storage.store import open_store
from tests.cluster.control_plane import NAMESPACE, ControlPlane, control_plane, enter_own_network
from tests.cluster.node import Node, running_node
from tests.support.processes import answers, wait_for

ROOT = Path(__file__).parents[2]
S3 = "http://127.0.0.1:9000"
SETTINGS = [f"endpoint={S3}", "prefix=team", "gpus=1", "precision=fp32", "node_selector={pool: [spare, gpu]}"]
SETTINGS += ["checkpoint_seconds=3", "retry_seconds=1"]


@dataclass
class Cluster:
    plane: ControlPlane
    node: Node

    def make(self, target, *arguments, user="researcher", status=0, **variables):
        command = ["make", "--silent", target, f"ARGS={shlex.join(map(str, arguments))}"]
        command += [f"{name}={value}" for name, value in variables.items()]
        environment = os.environ | {
            "KUBECONFIG": self.plane.kubeconfig(user),
            "KUBECACHEDIR": str(self.plane.folder / "kubectl"),
        }
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def deploy(self, user, *changes):
        return self.make("deploy", *(f"--set={setting}" for setting in (*SETTINGS, *changes)), user=user)

    def submit(self, sweep, *arguments):
        return self.json("submit", *arguments, SWEEP=sweep)["name"]

    def pods(self, workflow, label=None):
        """The pods that the node has run for a workflow's levels, or for one of them."""
        return [
            pod
            for pod in list(self.node.pods.values())
            if pod.manifest["metadata"].get("labels", {}).get("workflows.argoproj.io/workflow") == workflow
            and f":{label or ''}" in pod.manifest["metadata"]["annotations"]["workflows.argoproj.io/node-name"]
        ]

    def json(self, target, *arguments, **variables):
        return json.loads(self.make(target, "--json", *arguments, **variables).stdout)

    def checkpoint_step(self, run_digest):
        """That of a run's furthest checkpoint, or 0."""
        keys = [key for key in self.store.list(f"runs/{run_digest}") if "checkpoint-" in key]
        return max((int(key.split("checkpoint-")[1][:9]) for key in keys), default=0)

    @property
    def store(self):
        return open_store("s3://noisekit/team", S3)


def _grant(plane, user, rules):
    """Rights in the one namespace."""
    metadata, api = {"name": user, "namespace": NAMESPACE}, "rbac.authorization.k8s.io"
    role = {"apiVersion": f"{api}/v1", "kind": "Role", "metadata": metadata, "rules": rules}
    plane.apply(role)
    plane.kubectl("create", "rolebinding", user, "--role", user, "--user", user, "--namespace", NAMESPACE)


def _start_s3(plane):
    """The local overlay's own S3 pod. This cluster has no StatefulSet controller or volumes, so it runs bare."""
    template = plane.get("statefulset", "s3")["spec"]["template"]
    template["spec"]["volumes"].append({"name": "data", "emptyDir": {}})
    wait_for(lambda: plane.kubectl("get", "sa", "default", "-n", NAMESPACE, check=False).returncode == 0, "an account")
    plane.apply(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "s3-0", "namespace": NAMESPACE},
            "spec": template["spec"],
        }
    )
    wait_for(lambda: answers(f"{S3}/health"), "the overlay's S3 server", 120)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    enter_own_network()
    with (
        control_plane(tmp_path_factory.mktemp("plane")) as plane,
        running_node(plane, tmp_path_factory.mktemp("node")) as node,
    ):
        cluster = Cluster(plane, node)
        plane.kubectl("apply", "--filename", ROOT / "k8s/base/namespace.yaml")
        _grant(
            plane,
            "operator",
            [
                {
                    "apiGroups": ["", "apps", "rbac.authorization.k8s.io", "argoproj.io"],
                    "resources": ["*"],
                    "verbs": ["*"],
                }
            ],
        )
        cluster.deploy("operator")
        binding = ["rolebinding", "people", "--role", "noisekit-user", "--user", "researcher", "--namespace", NAMESPACE]
        plane.kubectl("create", *binding, user="operator")
        strict = "--from-literal=workflowRestrictions={templateReferencing: Strict}"  # it only ever refuses more
        plane.kubectl("create", "configmap", "workflow-controller-configmap", strict, "--namespace", NAMESPACE)
        _start_s3(plane)
        exports = cluster.make("s3-keys", user="operator").stdout.split("; export ")[1:]
        os.environ |= dict(export.split("=") for export in exports) | {"KUBECONFIG": plane.kubeconfig("researcher")}
        with plane.controller():
            yield cluster
