"""Whole sweeps through the command line, with real training."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import pytest

from noisekit.storage.store import open_store
from tests.support.processes import wait_for
from tests.support.sweeps import NOISEKIT, edit_json, noisekit, noisekit_json, write_sweep

pytestmark = pytest.mark.slow


def trainings(store):
    """Each committed training, by its attempt's folder."""
    return {key for key in store.list("runs") if key.endswith("weights.safetensors")}


def needs(*arguments):
    return [run["needs"] for run in noisekit_json("run", *arguments, "--dry-run")["runs"]]


def stored(store, suffix):
    return sorted(store.get(f"runs/{key}") for key in store.list("runs") if key.endswith(suffix))


def test_on_s3_no_work_is_repeated_and_no_result_is_stale(tmp_path, bucket):
    sweep, store = (
        write_sweep(tmp_path, recipe={"name": "tiny", "image_size": 96, "iterations": 25}),
        open_store(bucket),
    )
    command = [sweep, "--store", bucket]
    first = noisekit_json("run", *command)
    assert [(run["noise"], run["level"], run["seed"]) for run in first["runs"]] == [
        ("uniform", 0, 0),
        ("uniform", 4, 0),
    ]
    assert first["runs"][0]["box"]["AP50"] > 0
    assert first["report"].startswith(bucket)
    assert first["finding"].encode() in store.get(first["report"].removeprefix(f"{bucket}/"))
    assert not [key for key in store.list("runs") if "checkpoint" in key]
    assert all(json.loads(store.get(key))["format"] == 1 for key in store.list() if key.endswith(".json"))
    trained = trainings(store)

    assert noisekit_json("run", *command) == first
    assert trainings(store) == trained

    edit_json(tmp_path / "test.json", lambda content: content["annotations"].pop(0))
    assert needs(*command) == ["score", "score"]
    assert noisekit_json("run", *command)["runs"][0]["box"] != first["runs"][0]["box"]
    assert trainings(store) == trained

    more = [*command, "--set", "levels=[0, 2, 4]"]
    assert needs(*more) == ["nothing", "train", "nothing"]
    edit_json(tmp_path / "test.json", lambda content: content["images"].append(content["images"][0] | {"id": 99}))
    assert needs(*more) == ["predict", "train", "predict"]
    assert len(noisekit_json("run", *more)["runs"]) == 3
    assert len(trainings(store) - trained) == 1 and trained < trainings(store)

    edit_json(
        tmp_path / "train.json", lambda content: content["annotations"][0].update(category_id=3, bbox=[9, 9, 30, 30])
    )
    assert needs(*more) == ["train"] * 3
    noisekit("run", *command, "--set", "levels=[0]")
    assert len(trainings(store)) == 4


@contextmanager
def started(*arguments):
    process = subprocess.Popen(
        [*NOISEKIT, *map(str, arguments)], stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate(timeout=30)


def furthest(store):
    return max((int(key.split("checkpoint-")[1][:9]) for key in store.list("runs") if "checkpoint-" in key), default=0)


def test_a_run_that_is_killed_and_interrupted_ends_as_an_unbroken_one(tmp_path, bucket):
    recipe = {"name": "tiny", "image_size": 64, "iterations": 50, "batch_size": 2}
    sweep, store = write_sweep(tmp_path, noise="radial", levels=[0, 3], recipe=recipe), open_store(bucket)
    unbroken = noisekit_json("run", sweep, "--store", tmp_path / "unbroken")

    with started("run", sweep, "--store", bucket, "--checkpoint-seconds", 1):
        wait_for(lambda: furthest(store) >= 7, "a checkpoint", 200)
    killed_at = furthest(store)
    assert "resume" in needs(sweep, "--store", bucket)

    with started("run", sweep, "--store", bucket, "--checkpoint-seconds", 1) as process:
        wait_for(lambda: furthest(store) > killed_at, "another checkpoint", 200)
        os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C does
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
        with pytest.raises(ProcessLookupError):
            os.killpg(process.pid, 0)

    resumed = noisekit_json("run", sweep, "--store", bucket)
    assert (resumed["runs"], resumed["fits"]) == (unbroken["runs"], unbroken["fits"])
    assert stored(store, "weights.safetensors") == stored(open_store(tmp_path / "unbroken"), "weights.safetensors")
    assert max(json.loads(record)["resumed_from"] for record in stored(store, "run.json")) > killed_at


def test_the_demos_detector_learns(tmp_path):
    (run,) = noisekit_json("run", "demo", "--set", "levels=0", "--store", tmp_path)["runs"]
    assert run["mask"]["AP"] > 0.7 and min(run["mask"]["per_class"].values()) > 0.5


def test_a_local_run_imports_nothing_of_the_clusters(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['noisekit.pipelines'] = None")
    here = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    sweep = write_sweep(tmp_path, levels=[0])
    plan = noisekit("step", "plan", sweep, **here).stdout.strip()
    noisekit("step", "execute", plan, 0, **here)
    assert noisekit_json("run", sweep, **here)["runs"] == noisekit_json("report", sweep, **here)["runs"] != []


def test_a_diverged_run_fails_with_that_reason_and_has_no_score(tmp_path):
    command = ["run", write_sweep(tmp_path), "--store", tmp_path / "store", "--set", "recipe.learning_rate=1e12"]
    summary = noisekit_json(*command, "--jobs", 1, status=3)
    assert (summary["runs"], summary["fits"]) == ([], [])
    assert ["Training diverged: the loss at step" in run["reason"] for run in summary["missing"]] == [True, True]
    assert not stored(open_store(tmp_path / "store"), ("metrics.json", "done.json"))
    assert "Training diverged" in (tmp_path / summary["report"]).read_text()


def test_steps_one_at_a_time_on_boxes_only_with_validation_labels(tmp_path):
    sweep, store = write_sweep(tmp_path), ["--store", tmp_path / "store"]
    edit_json(tmp_path / "train.json", lambda content: [each.pop("segmentation") for each in content["annotations"]])
    val = f"dataset.val={{annotations: {tmp_path}/train.json, images: {tmp_path}/train}}"
    plan = noisekit("step", "plan", sweep, *store, "--set", val).stdout.strip()
    assert noisekit_json("step", "execute", plan, 1, *store, "--threads", 1)["mask"] is None

    summary = noisekit_json("step", "aggregate", plan, *store, status=4)
    assert ([run["level"] for run in summary["runs"]], [run["level"] for run in summary["missing"]]) == ([4], [0])
    assert "This report is partial: 1 of 2" in (tmp_path / summary["report"]).read_text()

    def first_width(folder, name):
        (path,) = (tmp_path / "store").glob(f"{folder}/{name}.json")
        return json.loads(path.read_text())["annotations"][0]["bbox"][2]

    for split in ("train", "val"):
        assert first_width("runs/*/*", split) > first_width("datasets/*", split) + 4
    assert (
        first_width("datasets/*", "test")
        == json.loads((tmp_path / "test.json").read_text())["annotations"][0]["bbox"][2]
    )
