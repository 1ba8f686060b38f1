"""Sweeps that really train, submitted by a user who has only the role `noisekit-user`."""

import json
import os
import signal

import pytest

from noisekit import api
from noisekit.storage.store import open_store
from tests.cluster.conftest import S3
from tests.cluster.control_plane import NAMESPACE
from tests.support.official import write_cityscapes, zip_each
from tests.support.processes import wait_for
from tests.support.sweeps import noisekit, noisekit_json, write_sweep

RECIPE = {"name": "tiny", "image_size": 64, "iterations": 20, "batch_size": 2}
FULL_DISK = "The node was low on resource: ephemeral-storage. Threshold quantity: 2146223340, available: 1802Ki. "
LONGER = RECIPE | {"iterations": 90}


def ended(workflow):
    status = api.wait(workflow, timeout=500)
    return status["phase"], {step["step"]: step for step in status["steps"]}


def attempts(steps):
    return {name: step["attempts"] for name, step in steps.items() if name not in ("plan", "aggregate")}


def summary_of(cluster, workflow):
    """From the copy that Argo keeps as the workflow's artifact."""
    return json.loads(cluster.store.get(f"reports/{workflow}/summary.json"))


def run_locally(sweep):
    """Two at once on two cores, or more on more: each has the one thread that a pod has."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    return noisekit_json(
        "run", sweep, "--store", sweep.parent / "store", preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )


def test_a_submitted_sweep_equals_a_local_one(cluster, tmp_path):
    sweep = write_sweep(tmp_path, name="Plain {{x}}", levels=[0, 2.5, 5], recipe=RECIPE)
    workflow = cluster.submit(sweep)

    def waiting():
        pending = [step for step in api.status(sweep)["steps"] if step["phase"] == "Pending"]
        return any("Insufficient nvidia.com/gpu" in step["detail"] for step in pending)

    wait_for(waiting, "a level to wait for a GPU", 200, 1)
    assert "uniform-2.5-seed-0" in cluster.make("status", SWEEP=sweep).stdout
    followed = cluster.make("logs", "--follow", SWEEP=sweep).stdout
    phase, steps = ended(workflow)
    assert (phase, list(steps)) == ("Succeeded", ["plan", *(f"uniform-{n}-seed-0" for n in (0, 2.5, 5)), "aggregate"])

    def gpus(pod):
        return [each["resources"].get("requests", {}).get("nvidia.com/gpu") for each in pod.spec["containers"]]

    everything = [pod for pod in cluster.node.pods.values() if pod.name.startswith(workflow)]
    assert [gpus(pod) for pod in everything] == [[None, None], *[[None, "1"]] * 3, [None, None]]
    for pod in everything:
        assert {"ephemeral-storage", "memory"} <= pod.spec["containers"][1]["resources"]["requests"].keys()
    nodes = cluster.plane.get("workflow", workflow)["status"]["nodes"].values()
    assert "uniform-2.5-seed-0" in {node["displayName"] for node in nodes}

    local, remote = run_locally(sweep), summary_of(cluster, workflow)
    assert (remote["runs"], remote["fits"]) == (local["runs"], local["fits"])
    assert local["runs"][0]["box"]["AP"] > 0
    assert steps["uniform-0-seed-0"]["box_ap"] == round(local["runs"][0]["box"]["AP"], 4)
    assert remote["report"].startswith("s3://noisekit/team/sweeps/")
    page = cluster.store.get(remote["report"].removeprefix("s3://noisekit/team/"))
    assert page == cluster.store.get(f"reports/{workflow}/index.html")

    cluster.make("report", "--out", tmp_path / "fetched", SWEEP=sweep)
    assert (tmp_path / "fetched/index.html").read_bytes() == page
    assert "uniform-5-seed-0 | box AP" in followed and "aggregate | Report: s3://" in followed
    one = cluster.make("logs", "--step", "uniform-2.5", SWEEP=sweep).stdout
    assert {line.partition(" | ")[0] for line in one.splitlines()} == {"uniform-2.5-seed-0"}
    visible = json.dumps(cluster.plane.get("workflows,workflowtemplates,pods,configmaps"))
    visible += "".join(log.read_text() for pod in everything for log in pod.folder.glob("*.log"))
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in visible


def test_lost_pods_resume_and_one_that_keeps_dying_is_given_up(cluster, tmp_path):
    sweep = write_sweep(tmp_path, name="faults", noise="radial", levels=[0, 2, 4], recipe=LONGER)
    digests = [run["digest"] for run in api.dry_run(sweep, store=tmp_path / "store")["runs"]]
    workflow = cluster.submit(sweep)

    def stored(run, word):
        return sorted(key for key in cluster.store.list(f"runs/{digests[run]}") if word in key)

    def delete(pod):
        cluster.plane.kubectl("delete", "pod", pod.name, "--namespace", NAMESPACE, "--wait=false")

    # Whichever level starts first, each meets its own fate.
    fates = {0: delete, 1: lambda pod: pod.signal(signal.SIGKILL)}
    struck, killed, percents = {}, set(), set()

    def observe(status):
        percents.update(step["percent"] for step in status["steps"])

    def harass():
        observe(api.status(sweep))
        for run, fate in fates.items():
            if run not in struck and (step := cluster.checkpoint_step(digests[run])):
                fate(pod := cluster.pods(workflow, f"radial-{2 * run}-")[0])
                struck[run] = pod, step
        for pod in cluster.pods(workflow, "radial-4-")[:3]:
            if pod not in killed and len(stored(2, "start.json")) > len(killed):
                pod.sandboxes["main"].kill_children() if len(killed) < 2 else pod.evict(FULL_DISK)
                killed.add(pod)
        return len(struck) == 2 and len(killed) == 3

    wait_for(harass, "each level to be struck", 400, 0.3)

    def has_ended():
        observe(status := api.status(sweep))
        return status["phase"] in ("Succeeded", "Failed", "Error") and status

    status = wait_for(has_ended, "the workflow to end", 500, 2)
    steps = {step["step"]: step for step in status["steps"]}
    assert (status["phase"], attempts(steps)) == (
        "Failed",
        {"radial-0-seed-0": 2, "radial-2-seed-0": 2, "radial-4-seed-0": 4},
    )
    assert "Given up after 3 attempts without progress. The node's disk was full" in steps["radial-4-seed-0"]["detail"]
    assert any(percent and percent < 97 for percent in percents)

    (deleted, step_when_deleted), (_, step_when_killed) = struck[0], struck[1]
    assert deleted.states["main"]["terminated"]["exitCode"] == 75
    resumed = [
        json.loads(cluster.store.get(f"runs/{digests[run]}/{stored(run, 'run.json')[0]}"))["resumed_from"]
        for run in (0, 1)
    ]
    assert resumed[0] > step_when_deleted and resumed[1] >= step_when_killed

    sweep.write_text(sweep.read_text().replace("- 4\n", ""))
    assert summary_of(cluster, workflow)["runs"] == run_locally(sweep)["runs"]


def test_a_level_that_fails_for_good_is_reported_and_alone_runs_again(cluster, tmp_path):
    sweep = write_sweep(tmp_path, name="partial", levels=[0, 3], seeds=[7], recipe=RECIPE)
    spoilt = f"runs/{api.dry_run(sweep, store=tmp_path / 'store')['runs'][1]['digest']}/done.json"
    cluster.store.put(spoilt, b'{"format": 99}')
    failed = cluster.make("submit", "--json", "--timeout", 500, status=2, SWEEP=sweep)
    status = json.loads(failed.stdout)["status"]
    steps = {step["step"]: step for step in status["steps"]}
    assert (status["phase"], attempts(steps)) == ("Failed", {"uniform-0-seed-7": 1, "uniform-3-seed-7": 1})
    assert steps["aggregate"]["attempts"] == 1
    page = cluster.store.get(f"reports/{status['workflow']}/index.html").decode()
    assert "This report is partial: 1 of 2" in page and "format 99" in page

    cluster.store.delete([spoilt])
    phase, steps = ended(cluster.submit(sweep))
    assert (phase, attempts(steps)) == ("Succeeded", {"uniform-3-seed-7": 1})
    phase, steps = ended(third := cluster.submit(sweep))
    assert (phase, list(steps), cluster.pods(third)) == ("Succeeded", ["plan", "aggregate"], [])


def test_bad_data_stops_at_the_plan_and_divergence_is_not_retried(cluster, tmp_path):
    raw, local = open_store("s3://noisekit/raw", S3), open_store(tmp_path)
    on_s3 = {split: {"annotations": raw.uri(f"{split}.json"), "images": raw.uri(split)} for split in ("train", "test")}
    sweep = write_sweep(tmp_path, name="on-s3", dataset=on_s3, levels=[0], recipe=RECIPE | {"learning_rate": 1e12})
    for key in set(local.list()) - {"train/0003.jpg"}:
        raw.put(key, local.get(key))
    phase, steps = ended(workflow := cluster.submit(sweep))
    assert (phase, list(steps), steps["plan"]["attempts"], cluster.pods(workflow)) == ("Failed", ["plan"], 1, [])
    assert "'0003.jpg'" in steps["plan"]["detail"]

    raw.put("train/0003.jpg", local.get("train/0003.jpg"))
    phase, steps = ended(cluster.submit(sweep))
    assert (phase, attempts(steps)) == ("Failed", {"uniform-0-seed-0": 1})
    assert "Training diverged" in steps["uniform-0-seed-0"]["detail"]


@pytest.fixture
def sharing_gpus(cluster):
    cluster.deploy("operator", "runs_per_gpu=2", "cpu=2")
    yield
    cluster.node.cpu_stands_in = True
    cluster.deploy("operator")


def test_a_pod_of_two_runs_is_retried_until_its_gpu_works(cluster, tmp_path, sharing_gpus):
    sweep = write_sweep(tmp_path, name="shared", levels=[0], seeds=[11, 12], recipe=RECIPE | {"iterations": 4})
    both = "uniform-0-seed-11-and-uniform-0-seed-12"
    cluster.node.cpu_stands_in = False
    workflow = cluster.submit(sweep)
    wait_for(lambda: cluster.pods(workflow) and cluster.pods(workflow)[0].states.get("main"), "a pod", 200)
    cluster.node.cpu_stands_in = True
    phase, steps = ended(workflow)
    assert (phase, attempts(steps)) == ("Succeeded", {both: 2})
    failed = cluster.pods(workflow)[0]
    assert failed.states["main"]["terminated"]["exitCode"] == 1
    assert "This run was given a GPU, and cannot use it" in failed.log("main").read_text()
    runs = summary_of(cluster, workflow)["runs"]
    assert [run["seed"] for run in runs] == [11, 12]
    assert steps[both]["box_ap"] == pytest.approx(sum(run["box"]["AP"] for run in runs) / 2, abs=1e-4)


@pytest.fixture
def scheduled(cluster, tmp_path):
    sweep = write_sweep(tmp_path, test=6, name="weekly", levels=[0, 5], recipe=RECIPE)
    yield sweep
    noisekit("schedule", sweep, "--remove")
    assert cluster.plane.get("cronworkflows")["items"] == []


def test_a_schedule_fires_adds_a_seed_and_pools_it(cluster, scheduled):
    first = cluster.submit(scheduled)
    assert ended(first)[0] == "Succeeded"
    cluster.make("schedule", SWEEP=scheduled)
    cluster.make("schedule", "--max-seeds", 2, SWEEP=scheduled, CRON="* * * * *")

    def fired():
        return [
            each["metadata"]["name"]
            for each in cluster.plane.get("workflows", "-l", "workflows.argoproj.io/cron-workflow")["items"]
        ]

    (rerun,) = wait_for(fired, "the schedule to fire", 100, 1)
    phase, steps = ended(rerun)
    assert (phase, attempts(steps)) == ("Succeeded", {"uniform-0-seed-1": 1, "uniform-5-seed-1": 1})
    assert api.status(scheduled)["schedule"] == "* * * * * UTC"
    before, after = summary_of(cluster, first), summary_of(cluster, rerun)
    assert [run["seed"] for run in after["runs"]] == [0, 0, 1, 1] and after["runs"][:2] == before["runs"]
    assert b"The interval comes from 2 seeds" in cluster.store.get(f"reports/{rerun}/index.html")


def test_two_projects_with_one_name_keep_their_own_workflows_and_schedules(cluster, tmp_path):
    first, second = (
        write_sweep(tmp_path / project, name="sweep", levels=[0], recipe=RECIPE | {"iterations": steps})
        for project, steps in (("a", 2), ("b", 3))
    )
    workflow = cluster.submit(first)
    assert "has no workflow of" in noisekit("status", second, status=2).stderr
    other = cluster.submit(second)
    assert [api.status(sweep)["workflow"] for sweep in (first, second, workflow)] == [workflow, other, workflow]
    assert "Several projects" in noisekit("status", "sweep", status=2).stderr

    for sweep, cron in ((first, "0 1 1 1 *"), (second, "0 2 1 1 *"), (second, "0 3 1 1 *")):
        api.schedule(sweep, cron)
    assert [api.status(sweep)["schedule"] for sweep in (first, second)] == ["0 1 1 1 * UTC", "0 3 1 1 * UTC"]
    api.unschedule(first)
    assert api.status(second)["schedule"]
    api.unschedule(second)

    for sweep, name in ((first, workflow), (second, other)):
        assert ended(name)[0] == "Succeeded"
        assert api.report(sweep, out=sweep.parent / "report")["runs"] == summary_of(cluster, name)["runs"]


def test_a_pod_builds_a_dataset_from_zip_files_on_s3(cluster, tmp_path):
    message = cluster.make("submit", status=2, SWEEP="cityscapes-radial").stderr
    assert (
        "noisekit data cityscapes gtFine_trainvaltest.zip leftImg8bit_trainvaltest.zip --namespace noisekit" in message
    )
    raw = open_store("s3://noisekit/downloads", S3)
    for archive in zip_each(write_cityscapes(tmp_path / "tree"), tmp_path):
        raw.put(archive.name, archive.read_bytes())
    phase, steps = ended(noisekit_json("data", "cityscapes", raw.uri(), "--pod")["workflow"])
    assert (phase, list(steps)) == ("Succeeded", ["data"])
    assert "6 runs, 6 to train" in cluster.make("submit", "--dry-run", SWEEP="cityscapes-radial").stderr


def test_a_refiner_is_trained_once_before_the_runs_that_need_it(cluster, tmp_path):
    keys = {"noise": "relative", "levels": [0], "recipe": RECIPE | {"name": "tiny-cascade"}}
    refine = {"trusted": 0.8, "iterations": 5, "batch_size": 4, "passes": 1}
    sweep = write_sweep(tmp_path, train=16, name="refined", refine=refine, **keys)
    phase, steps = ended(workflow := cluster.submit(sweep))
    assert (phase, list(steps)) == (
        "Succeeded",
        ["plan", "refiner", "relative-0-seed-0", "relative-0-seed-0-refined", "aggregate"],
    )
    assert summary_of(cluster, workflow)["refinement"]["levels"][0]["noisy_iou"] == pytest.approx(1)
    phase, steps = ended(cluster.submit(sweep))
    assert (phase, list(steps)) == ("Succeeded", ["plan", "aggregate"])
