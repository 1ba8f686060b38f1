"""What an operator meets and does: pods that cannot start, lost nodes, `estimate`, `stop` and `prune`."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from noisekit import api
from noisekit.errors import InputError
from noisekit.pipelines.logs import STARTED_AGAIN
from tests.cluster.control_plane import NAMESPACE
from tests.cluster.test_sweeps import RECIPE, attempts, ended, summary_of
from tests.support.processes import wait_for
from tests.support.sweeps import noisekit, write_sweep


def sweep_named(name, tmp_path, **keys):
    return write_sweep(tmp_path / name, name=name, **{"levels": [0], "seeds": [21], "recipe": RECIPE} | keys)


def test_pods_that_cannot_work_are_found_by_an_estimate_or_soon_given_up(cluster, tmp_path):
    """All at once, since each mostly waits for Argo."""
    broken = cluster.submit(sweep_named("broken", tmp_path))
    with ThreadPoolExecutor() as pool:
        sweeps = [sweep_named(name, tmp_path) for name in ("unpulled", "driverless")]
        unpulled, driverless = pool.map(lambda sweep: noisekit("estimate", sweep, "--pod", status=1).stderr, sweeps)
    assert "`trial` cannot start: ImagePullBackOff" in unpulled
    assert "`rehearse` failed: This run was given a GPU, and cannot use it" in driverless
    assert api.status("estimate-unpulled")["phase"] == "Stopped"

    sweep = sweep_named("estimated", tmp_path, levels=[0, 1, 2], recipe=RECIPE | {"iterations": 6})
    estimate = cluster.json("estimate", "--pod", "--price", 3600, SWEEP=sweep)
    (timed,) = (pod for pod in cluster.node.pods.values() if re.match("estimate-estimated-.*-rehearse", pod.name))
    assert timed.spec["containers"][1]["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert (estimate["runs_left"], estimate["runs_at_once"]) == (3, 3)
    assert estimate["cost"] == pytest.approx(3600 * estimate["gpu_hours"]) and estimate["step_seconds"] > 0
    assert estimate["download_bytes"] > 3 * estimate["scratch_bytes"] > 0
    assert not cluster.store.list("estimates") and not cluster.store.list("sweeps/estimated/origins")
    with pytest.raises(InputError, match="has no workflow of"):
        api.status(sweep)

    phase, steps = ended(broken)
    assert (phase, attempts(steps)) == ("Failed", {"uniform-0-seed-21": 5})
    assert "Its pod failed before noisekit started" in steps["uniform-0-seed-21"]["detail"]
    cluster.plane.kubectl("delete", "pod", cluster.pods(broken)[0].name, "--namespace", NAMESPACE)
    assert sum("executable file not found" in line for _, line in api.logs(broken, step="uniform")) >= 5


def test_a_sweep_outlives_its_node_is_stopped_and_goes_on(cluster, tmp_path):
    sweep = sweep_named("stopped", tmp_path, seeds=[23], recipe=RECIPE | {"iterations": 300})
    digest = api.dry_run(sweep, store=tmp_path / "store")["runs"][0]["digest"]
    folder, checkpoint_step = f"runs/{digest}", partial(cluster.checkpoint_step, digest)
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

    def logs():
        return [line for _, line in api.logs(workflow, step="uniform")]

    wait_for(lambda: b"of 300 training steps" in stored_logs() and training(), "a log and a loss", 200, 0.5)
    waits = "Waiting for noisekit/Mutex/noisekit-stopped-"
    wait_for(lambda: waits in api.status("by-form")["detail"], "the other workflow to wait")
    wait_for(checkpoint_step, "a checkpoint")
    cluster.pods(workflow)[0].vanish()
    assert api.stop("by-form")["stopped"] == ["by-form"]
    lost_at = checkpoint_step()
    assert "stopped" in [row["name"] for row in cluster.json("list")["sweeps"]]
    cluster.make("prune", "--yes")
    wait_for(lambda: len(cluster.pods(workflow)) == 2 and checkpoint_step() > lost_at, "the run to go on", 200, 0.3)
    assert any("training steps" in line for line in logs()[: logs().index(STARTED_AGAIN)])

    text = sweep.read_text()
    sweep.write_text(text.replace("300", "30"))
    assert cluster.json("stop", SWEEP=sweep)["stopped"] == [workflow]
    sweep.write_text(text)
    assert cluster.pods(workflow)[1].states["main"]["terminated"]["exitCode"] == 75
    assert [api.status(name)["phase"] for name in (sweep, "by-form")] == ["Stopped", "Stopped"]
    assert not [pod for pod in cluster.node.pods.values() if pod.name.startswith("by-form")]
    stopped_at = checkpoint_step()
    lost, stopped = "\n".join(logs()).split(STARTED_AGAIN)
    assert "of 300 training steps" in lost and "Error: Stopped" in stopped

    assert ended(again := cluster.submit(sweep))[0] == "Succeeded" and len(summary_of(cluster, again)["runs"]) == 1
    (record,) = (key for key in cluster.store.list(folder) if key.endswith("run.json"))
    assert json.loads(cluster.store.get(f"{folder}/{record}"))["resumed_from"] == stopped_at
