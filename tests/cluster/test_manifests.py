import json
import subprocess

import pytest

from tests.cluster.conftest import ROOT
from tests.cluster.control_plane import NAMESPACE
from tests.support.sweeps import noisekit, write_sweep

OVERLAYS = sorted((ROOT / "k8s/overlays").iterdir())


@pytest.mark.parametrize("overlay", OVERLAYS, ids=lambda path: path.name)
def test_an_overlay_lints_builds_and_is_accepted(cluster, overlay, tmp_path):
    (tmp_path / "workflow.yaml").write_text(noisekit("submit", "demo", "--dry-run").stdout)
    files = [*(overlay / "rendered").glob("*workflow*.yaml"), tmp_path / "workflow.yaml"]
    lint = subprocess.run(["argo", "lint", "--offline", *files], capture_output=True, text=True, timeout=120)
    assert (lint.returncode, len(files)) == (0, 3), lint.stdout + lint.stderr
    applied = cluster.plane.kubectl("apply", "--kustomize", overlay, "--dry-run=server", "--warnings-as-errors")
    assert "workflowtemplate.argoproj.io/noisekit" in applied.stdout


def test_the_namespace_refuses_a_pod_that_is_not_restricted(cluster):
    refused = cluster.plane.kubectl("run", "root", "--image", "any", "--namespace", NAMESPACE, check=False)
    assert 'violates PodSecurity "restricted' in refused.stderr


@pytest.mark.parametrize(
    ("who", "verb", "what", "answer"),
    [
        ("pods", "create", "workflowtaskresults", "yes"),
        ("pods", "get", "secrets", "no"),
        ("pods", "list", "secrets", "no"),
        ("pods", "create", "pods", "no"),
        ("pods", "create", "workflows", "no"),
        ("researcher", "get", "secrets", "no"),
        ("researcher", "list", "nodes", "no"),
        ("operator", "create", "namespaces", "no"),
    ],
)
def test_rights(cluster, who, verb, what, answer):
    user = f"system:serviceaccount:{NAMESPACE}:noisekit-pods" if who == "pods" else who
    scope = ["--all-namespaces"] if what in ("nodes", "namespaces") else ["--namespace", NAMESPACE]
    assert (
        cluster.plane.kubectl("auth", "can-i", verb, what, "--as", user, *scope, check=False).stdout.strip() == answer
    )


def test_deploying_again_keeps_the_keys(cluster):
    before = cluster.plane.get("secret", "noisekit-s3")["data"]
    assert "namespace/noisekit" in cluster.deploy("admin").stdout
    assert cluster.plane.get("secret", "noisekit-s3")["data"] == before


def test_submit_finds_early_what_would_fail_late(cluster, tmp_path, monkeypatch):
    sweep, before = write_sweep(tmp_path), cluster.plane.get("workflows")["items"]
    assert "ask for the role" in noisekit("submit", sweep, "--namespace", "default", status=2).stderr
    monkeypatch.setenv("KUBECONFIG", cluster.plane.kubeconfig("admin"))
    assert "has no noisekit WorkflowTemplate" in noisekit("submit", sweep, "--namespace", "default", status=2).stderr

    def deploy_elsewhere(**changes):
        template = cluster.plane.get("workflowtemplate", "noisekit")
        settings = json.dumps(json.loads(template["metadata"]["annotations"]["noisekit/settings"]) | changes)
        metadata = {"name": "noisekit", "namespace": "kube-public", "annotations": {"noisekit/settings": settings}}
        cluster.plane.apply(template | {"metadata": metadata})

    deploy_elsewhere(bucket="absent")
    assert "no bucket 'absent'" in noisekit("submit", sweep, "--namespace", "kube-public", status=2).stderr
    deploy_elsewhere(gpu_resource="amd.com/gpu")
    assert (
        "Notice: No matching node offers amd.com/gpu"
        in noisekit("submit", sweep, "-n", "kube-public", "--dry-run").stderr
    )
    assert len(cluster.plane.get("workflows")["items"]) == len(before)
