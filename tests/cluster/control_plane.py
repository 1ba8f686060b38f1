"""A real etcd, API server, scheduler, controller manager and Argo controller."""

import fcntl
import json
import os
import socket
import struct
import subprocess
from contextlib import ExitStack, contextmanager

import requests

from tests.support.processes import running, wait_for

SERVER = "https://127.0.0.1:6443"
NAMESPACE = "noisekit"
USERS = {"admin": "system:masters", "operator": "people", "researcher": "people"}  # and their groups
KINDS = {
    "Workflow": {},
    "WorkflowTemplate": {},
    "ClusterWorkflowTemplate": {},
    "CronWorkflow": {},
    "WorkflowEventBinding": {},
    "WorkflowTaskResult": {},
    "WorkflowTaskSet": {"status": {}},
    "WorkflowArtifactGCTask": {"status": {}},
}
# How often the controller looks again.
PACE = (
    "DEFAULT_REQUEUE_TIME",
    "CRON_SYNC_PERIOD",
    "ARGO_PROGRESS_PATCH_TICK_DURATION",
    "ARGO_PROGRESS_FILE_TICK_DURATION",
)


def enter_own_network():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == [], (
        "use `make test-cluster`"
    )
    set_flags, up = 0x8914, 0x1
    with socket.socket() as probe:
        fcntl.ioctl(probe, set_flags, struct.pack("16sH22x", b"lo", up))


class ControlPlane:
    def __init__(self, folder):
        self.folder, self.certificate = folder, folder / "apiserver.crt"

    def kubeconfig(self, user="admin"):
        path = self.folder / f"{user}.kubeconfig"
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [
                {"name": "test", "cluster": {"server": SERVER, "certificate-authority": str(self.certificate)}}
            ],
            "users": [{"name": user, "user": {"token": f"token-of-{user}"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": user}}],
            "current-context": "test",
        }
        if not path.exists():
            path.write_text(json.dumps(config))
        return str(path)

    def session(self):
        session = requests.Session()
        session.trust_env, session.verify = False, str(self.certificate)
        session.headers["Authorization"] = "Bearer token-of-admin"
        return session

    def kubectl(self, *arguments, user="admin", stdin=None, check=True):
        command = ["kubectl", "--kubeconfig", self.kubeconfig(user), "--cache-dir", self.folder / "kubectl", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--namespace", NAMESPACE, "--output", "json").stdout)

    def apply(self, *objects):
        self.kubectl(
            "apply", "--filename", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def is_ready(self):
        try:
            return self.session().get(f"{SERVER}/readyz", timeout=2).ok
        except OSError:
            return False

    def controller(self):
        command = ["workflow-controller", "--kubeconfig", self.kubeconfig(), "--namespace", NAMESPACE, "--namespaced"]
        settings = dict.fromkeys(PACE, "1s") | {"LEADER_ELECTION_DISABLE": "true", "PATH": os.environ["PATH"]}
        return running([*command, "--executor-image", "argoexec:test"], self.folder / "controller.log", env=settings)


def _crd(kind, subresources):
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.argoproj.io"},
        "spec": {
            "group": "argoproj.io",
            "names": {"kind": kind, "plural": plural},
            "scope": "Cluster" if kind.startswith("Cluster") else "Namespaced",
            "versions": [version | {"subresources": subresources}],
        },
    }


@contextmanager
def control_plane(folder):
    plane, key = ControlPlane(folder), folder / "accounts.key"
    subprocess.run(["openssl", "genrsa", "-out", key], check=True, timeout=60)
    (folder / "tokens.csv").write_text(
        "".join(f"token-of-{user},{user},{user},{group}\n" for user, group in USERS.items())
    )
    with ExitStack() as stack:

        def start(program, **flags):
            options = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
            stack.enter_context(running([program, *options], folder / f"{program}.log"))

        start(
            "etcd",
            data_dir=folder / "etcd",
            listen_client_urls="http://127.0.0.1:2379",
            advertise_client_urls="http://127.0.0.1:2379",
        )
        start(
            "kube-apiserver",
            etcd_servers="http://127.0.0.1:2379",
            cert_dir=folder,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            token_auth_file=folder / "tokens.csv",
            authorization_mode="RBAC",
            service_account_issuer=SERVER,
            service_account_key_file=key,
            service_account_signing_key_file=key,
            service_cluster_ip_range="127.1.0.0/24",
            kubelet_preferred_address_types="InternalIP",
            watch_cache="false",  # its watches time out on this etcd
        )
        wait_for(plane.is_ready, "the API server", 180, 0.5)
        plane.apply(*(_crd(kind, subresources) for kind, subresources in KINDS.items()))
        plane.kubectl("wait", "--for", "condition=established", "crd", "--all")
        common = {"kubeconfig": plane.kubeconfig(), "leader_elect": "false", "secure_port": 0}
        start("kube-scheduler", **common)
        controllers = "serviceaccount,root-ca-cert-publisher,garbagecollector"
        start("kube-controller-manager", **common, controllers=controllers, root_ca_file=plane.certificate)
        yield plane
