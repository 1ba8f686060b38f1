import json
import re
from pathlib import Path

import pytest
import yaml

from noisekit import __version__
from noisekit.errors import InputError
from noisekit.pipelines.cron import check_schedule
from noisekit.pipelines.render import render
from noisekit.pipelines.settings import Settings, load_settings
from noisekit.pipelines.workflow import workflow_template

OVERLAYS = Path(__file__).parents[2] / "k8s" / "overlays"


def settings_of(*overrides):
    return load_settings(OVERLAYS / "eks/cluster.yaml", overrides).with_tag("1.0")


def templates(settings):
    return {each["name"]: each for each in workflow_template(settings)["spec"]["templates"]}


def nodes_of(template):
    (term,) = template["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][
        "nodeSelectorTerms"
    ]
    return {each["key"]: each["values"] for each in term["matchExpressions"]}


def test_the_eks_overlay_selects_its_own_node_pools_and_tolerates_their_taints():
    pools = {each["metadata"]["name"]: each for each in yaml.safe_load_all((OVERLAYS / "eks/nodes.yaml").read_text())}
    for template in filter(lambda each: "container" in each, templates(settings_of()).values()):
        (name,) = nodes_of(template)["karpenter.sh/nodepool"]
        taints = pools[name]["spec"]["template"]["spec"].get("taints", [])
        assert [each["key"] for each in taints] == [each["key"] for each in template.get("tolerations", [])]


def test_an_image_is_built_for_the_clusters_nodes_unless_they_are_on_this_machine(monkeypatch):
    monkeypatch.setattr("noisekit.pipelines.settings.machine", lambda: "arm64")
    local = load_settings(OVERLAYS / "local/cluster.yaml")
    assert (settings_of("architecture=").platform, local.platform) == ("linux/amd64", "linux/arm64")
    assert "affinity" not in templates(local)["run"]
    assert nodes_of(templates(settings_of("architecture=arm64"))["aggregate"])["kubernetes.io/arch"] == ["arm64"]


@pytest.mark.parametrize("overlay", sorted(OVERLAYS.iterdir()), ids=lambda path: path.name)
def test_rendered_yaml_is_current(overlay):
    kept = {path.name: path.read_text() for path in (overlay / "rendered").iterdir()}
    assert kept == render(load_settings(overlay / "cluster.yaml").with_tag(__version__)), "run `make render`"


def test_settings_reach_the_run_pods_and_come_back_from_the_template():
    settings = settings_of(
        "gpu_resource=amd.com/gpu",
        "node_selector={pool: 007, kind: [l4, a10g]}",
        "tolerations=[{key: spot, value: true}]",
        "cpu=3",
        "memory=5Gi",
    )
    run, plan = templates(settings)["run"], templates(settings)["plan"]
    assert run["container"]["resources"]["requests"] == {"cpu": "3", "memory": "5Gi", "amd.com/gpu": "1"}
    assert nodes_of(run) == {"kubernetes.io/arch": ["amd64"], "pool": ["007"], "kind": ["l4", "a10g"]}
    assert [(each["key"], each.get("value")) for each in run["tolerations"]] == [
        ("amd.com/gpu", None),
        ("spot", "true"),
    ]
    assert nodes_of(plan) == {"kubernetes.io/arch": ["amd64"], "karpenter.sh/nodepool": ["noisekit-cpu"]}
    assert plan["container"]["resources"]["limits"] == {"memory": "5Gi"} and "tolerations" not in plan
    assert (
        Settings.model_validate_json(workflow_template(settings)["metadata"]["annotations"]["noisekit/settings"])
        == settings
    )


def test_a_gpu_pod_needs_its_gpu_and_a_core_for_each_run():
    shared = templates(settings_of("runs_per_gpu=3", "cpu=6"))
    assert "--needs-gpu" in shared["run"]["container"]["args"]
    assert "--runs-per-gpu 3" in " ".join(shared["plan"]["container"]["args"])
    with pytest.raises(InputError, match="a core each"):
        settings_of("runs_per_gpu=3", "cpu=2")


def test_without_gpus_nothing_asks_for_one_and_precision_is_fp32():
    found = templates(settings_of("gpus=none", "precision=", "node_selector={}"))
    assert not re.search("com/gpu|needs-gpu", json.dumps(found)) and "fp32" in found["plan"]["container"]["args"]


def test_an_image_has_a_fixed_tag():
    images = ["host:5000/kit", "kit:v2", "kit@sha256:ab"]
    assert [settings_of(f"image={image}").image for image in images] == ["host:5000/kit:1.0", *images[1:]]
    with pytest.raises(InputError, match="image: `latest`"):
        settings_of("image=kit:latest")


def test_an_endpoint_cannot_carry_a_password_and_is_never_left_to_chance():
    with pytest.raises(InputError, match="endpoint"):
        settings_of("endpoint=https://me:secret@host")
    assert settings_of("endpoint=http://127.0.0.1:1").open_store().client.meta.endpoint_url == "http://127.0.0.1:1"


@pytest.mark.parametrize("cron", ["0 2 * * 6", "*/15 9-17 1,15 jan-jun MON", "@weekly", "@every 36h"])
def test_good_schedules(cron):
    assert check_schedule(cron, "Europe/Dublin") is None


@pytest.mark.parametrize(
    "cron", ["", "weekly", "0 2 * *", "0 24 * * *", "0 0 * * 7", "*/0 * * * *", "mon 0 * * *", "0 9-3 * * *"]
)
def test_a_schedule_that_would_never_fire_is_refused(cron):
    with pytest.raises(InputError, match="--cron"):
        check_schedule(cron, "UTC")
