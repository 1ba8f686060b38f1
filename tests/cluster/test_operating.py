"""What an operator meets and does: pods that cannot start, lost nodes, `estimate`, `stop` and `prune`."""

import json

import pytest

from noisekit import api
from tests.cluster.control_plane import NAMESPACE
from tests.cluster.test_sweeps import RECIPE, attempts, ended, summary_of
from tests.support.processes import wait_for
from tests.support.sweeps import noisekit, write_sweep


def test_an_estimate_finds_what_is_wrong_with_a_pod_and_else_gives_the_cost(cluster, node, tmp_path):
    sweep = write_sweep(tmp_path, name="estimated", levels=[0, 1, 2], seeds=[21], recipe=RECIPE | {"iterations": 6})
    node.lacks_image = True
    assert "`trial` cannot start: ImagePullBackOff" in noisekit("estimate", sweep, "--pod", status=1).stderr
    node.lacks_image, node.cpu_stands_in = False, False
    refused = noisekit("estimate", sweep, "--pod", status=1).stderr
    assert "`rehearse` failed: This run was given a GPU, and cannot use it" in refused
    node.cpu_stands_in = True

    estimate = cluster.json("estimate", "--pod", "--price", 3600, SWEEP=sweep)
    timed = [pod for pod in node.pods.values() if "-rehearse-" in pod.name]
    assert [pod.spec["containers"][1]["resources"]["limits"]["nvidia.com/gpu"] for pod in timed] == ["1", "1"]
    assert (estimate["runs_left"], estimate["runs_at_once"]) == (3, 3)
    assert estimate["cost"] == pytest.approx(3600 * estimate["gpu_hours"]) and estimate["step_seconds"] > 0
    assert estimate["download_bytes"] > 3 * estimate["scratch_bytes"] > 0
    assert not cluster.store.list("estimates") and "estimated" not in cluster.make("list").stdout
    assert "has no workflow of" in noisekit("status", sweep, status=2).stderr


def test_a_pod_that_cannot_start_noisekit_is_soon_given_up(cluster, node, tmp_path):
    node.has_broken_image = True
    sweep = write_sweep(tmp_path, name="broken", levels=[0], seeds=[22], recipe=RECIPE)
    phase, steps = ended(cluster.submit(sweep))
    assert (phase, attempts(steps)) == ("Failed", {"uniform-0-seed-22": 5})
    assert "Its pod failed before noisekit started" in steps["uniform-0-seed-22"]["detail"]
    assert "executable file not found" in cluster.make("logs", "--step", "uniform", SWEEP=sweep).stdout


def test_a_sweep_outlives_its_node_is_stopped_and_goes_on(cluster, tmp_path):
    sweep = write_sweep(tmp_path, name="stopped", levels=[0], seeds=[23], recipe=RECIPE | {"iterations": 400})
    folder = f"runs/{api.dry_run(sweep, store=tmp_path / 'store')['runs'][0]['digest']}"
    submitted = cluster.json("submit", SWEEP=sweep)
    workflow = submitted["name"]

    # As the UI's form makes one: the template, and the sweep's key.
    spec = {key: submitted["manifest"]["spec"][key] for key in ("workflowTemplateRef", "arguments")}
    by_form = submitted["manifest"] | {"metadata": {"name": "by-form", "namespace": NAMESPACE}, "spec": spec}
    wait_for(lambda: cluster.pods(workflow), "a pod", 200)
    cluster.plane.apply(by_form)

    def stored_logs():
        return b"".join(cluster.store.get(f"logs/{workflow}/{name}") for name in cluster.store.list(f"logs/{workflow}"))

    def training():
        return [step for step in api.status(sweep)["steps"] if step["seconds_left"] and step["loss"]]

    def checkpoint_step():
        return max(int(key.split("checkpoint-")[1][:9]) for key in cluster.store.list(folder) if "checkpoint-" in key)

    wait_for(lambda: b"of 400 training steps" in stored_logs() and training(), "a log and a loss", 200, 0.5)
    assert "Waiting for noisekit/Mutex/noisekit-stopped-" in api.status("by-form")["detail"]
    cluster.pods(workflow)[0].vanish()
    lost_at = checkpoint_step()
    assert "stopped" in cluster.make("list").stdout
    cluster.make("prune", "--yes")
    wait_for(lambda: checkpoint_step() > lost_at, "the run to go on", 200, 0.3)

    assert api.stop("by-form")["stopped"] == ["by-form"]
    assert cluster.json("stop", SWEEP=sweep)["stopped"] == [workflow]
    assert cluster.pods(workflow)[1].states["main"]["terminated"]["exitCode"] == 75
    assert [api.status(name)["phase"] for name in (sweep, "by-form")] == ["Stopped", "Stopped"]
    assert not [pod for pod in cluster.node.pods.values() if pod.name.startswith("by-form")]
    stopped_at = checkpoint_step()
    lines = cluster.make("logs", "--step", "uniform", SWEEP=sweep).stdout.splitlines()
    assert any(line.startswith("uniform-0-seed-23 | ") and "training steps" in line for line in lines)
    assert any(line.startswith("uniform-0-seed-23 #2 | Error: Stopped") for line in lines)

    assert ended(again := cluster.submit(sweep))[0] == "Succeeded" and len(summary_of(cluster, again)["runs"]) == 1
    (record,) = (key for key in cluster.store.list(folder) if key.endswith("run.json"))
    assert json.loads(cluster.store.get(f"{folder}/{record}"))["resumed_from"] == stopped_at
