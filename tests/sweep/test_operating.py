"""`estimate`, `status`, `stop` and `export` on this machine, with real training."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import PIL.Image
import pytest

from noisekit import api
from noisekit.api import whereabouts
from noisekit.data import masks
from noisekit.errors import IncompleteError, InputError, StoppedError
from noisekit.storage.store import open_store
from noisekit.sweep import activity
from noisekit.sweep.plan import latest_plan
from noisekit.sweep.run_folder import RunFolder
from noisekit.sweep.status import Job, waiting_time
from tests.support.processes import running, wait_for
from tests.support.sweeps import NOISEKIT, edit_json, noisekit, noisekit_json, write_sweep

RECIPE = {"name": "tiny", "image_size": 64, "iterations": 150, "batch_size": 2}
ODD_CLASS = "{{$HOME}} '\"\\ é"
# In a process that has none of noisekit's modules in its models, only the stand-ins for mmcv's compiled operators.
STOCK = """
import json, sys
import noisekit.trainers.mmdet
from mmdet.apis import inference_detector, init_detector
from pycocotools import mask
model = init_detector("model/config.py", "model/weights.pth", device="cpu")
assert not [part for part in model.modules() if "noisekit" in type(part).__module__]
found = inference_detector(model, sys.argv[1]).pred_instances
rles = [mask.encode(each.numpy().astype("uint8", order="F"))["counts"].decode() for each in found.masks]
classes = [model.dataset_meta["classes"], model.cfg.test_dataloader.dataset.metainfo.classes]
print(json.dumps([classes, found.labels.tolist(), found.bboxes.tolist(), found.scores.tolist(), rles]))
"""


@pytest.mark.slow
def test_a_local_sweep_is_estimated_watched_stopped_resumed_and_exported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep, store = write_sweep(tmp_path, recipe=RECIPE), open_store()
    for split in ("train", "test"):
        edit_json(tmp_path / f"{split}.json", lambda content: content["categories"][0].update(name=ODD_CLASS))
    estimate = noisekit_json("estimate", sweep, "--jobs", 1, "--price", 7200)
    assert (estimate["runs_left"], estimate["runs_at_once"], estimate["upload_bytes"]) == (2, 1, 0)
    assert estimate["seconds"] > 300 * estimate["step_seconds"] > 0
    assert estimate["cost"] == pytest.approx(7200 * (estimate["gpu_hours"] or estimate["hours"]))
    assert {key.partition("/")[0] for key in store.list()} == {"backbones", "copies", "datasets", "images"}

    def under_way():
        status = latest_plan(store, "small") and api.status(sweep)
        return status and status["seconds_left"] and status

    with running([*NOISEKIT, "run", sweep, "--jobs", "1"], tmp_path / "log") as process:
        status = wait_for(under_way, "a time left", 120, 0.2)
        assert api.list()["sweeps"][0]["state"] == "running" and not api.prune(yes=True)["unused"]
        text = sweep.read_text()
        sweep.write_text(text.replace("150", "15"))
        with pytest.raises(InputError, match="has changed since it was started"):
            api.status(sweep)
        sweep.write_text("half: [an edit")
        assert api.stop(sweep)["stopped"] == ["small"]
        sweep.write_text(text)
        assert process.wait(60) == 75
    first, second = status["steps"]
    assert (status["phase"], first["phase"], second["phase"], second["loss"]) == ("Running", "Running", "Pending", None)
    assert first["loss"] > 0 and status["seconds_left"] > 2 * first["seconds_left"] > 0

    stopped = api.status(sweep)
    assert (stopped["phase"], stopped["seconds_left"]) == ("Stopped", None) and stopped["steps"][0]["loss"] > 0
    assert "It was not running" in noisekit("stop", sweep).stdout and "Stopped" in noisekit("status", "small").stdout
    with pytest.raises(IncompleteError, match="uniform-4-seed-0 of small is not trained yet"):
        api.export(sweep, "model", run="uniform-4-seed-0")

    summary = noisekit_json("run", sweep, "--set", "levels=0")
    plan = latest_plan(store, "small")
    clean = RunFolder(store, plan, plan.runs[0])
    assert clean.record().resumed_from >= first["percent"] * 150 // 100 > 0
    assert [step["box_ap"] for step in api.status(sweep)["steps"]] == [run["box"]["AP"] for run in summary["runs"]]
    stored = sum(entry.size for key, entry in store.list("runs").items() if "/scores/" not in key)
    assert estimate["stored_bytes"] == pytest.approx(2 * stored, rel=0.05)
    assert api.estimate(sweep, overrides=["levels=0"])["runs_left"] == 0

    classes = noisekit_json("export", sweep, "model")["classes"]
    assert_stock_finds_the_same(tmp_path, json.loads(store.get(clean.key(clean.predictions))), classes)


def assert_stock_finds_the_same(folder, predictions, classes):
    PIL.Image.open(folder / "test/0000.jpg").save(folder / "image.png")  # so that two JPEG decoders cannot differ
    done = subprocess.run([sys.executable, "-c", STOCK, "image.png"], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    names, labels, boxes, scores, rles = json.loads(done.stdout.splitlines()[-1])
    ours = [row for row in predictions["annotations"] if row["image_id"] == 1]
    assert names == [classes, classes] and ODD_CLASS in classes and len(ours) > 1
    assert [row["category_id"] - 1 for row in ours] == labels
    assert [row["score"] for row in ours] == pytest.approx(scores, abs=1e-4)
    corners = np.array([[x, y, x + width, y + height] for x, y, width, height in (row["bbox"] for row in ours)])
    assert corners == pytest.approx(np.array(boxes), abs=0.02)
    theirs = [{"size": [256, 256], "counts": counts} for counts in rles]
    assert masks.rle_ious([row["segmentation"] for row in ours], theirs).min() > 0.99


def test_stop_reaches_every_run_of_a_file_even_one_that_is_still_planning(tmp_path):
    store, sweep, other = open_store(tmp_path / "store"), write_sweep(tmp_path / "a"), write_sweep(tmp_path / "b")
    with ThreadPoolExecutor() as pool:
        with activity.pruning(store):  # so that they wait before they plan
            runs = [pool.submit(api.run, sweep, store=store.uri(), overrides=[f"seeds={n}"]) for n in (0, 1)]
            wait_for(lambda: len(activity.local_sweeps(store)) == 2, "both to start")
            assert not whereabouts.local_runs(other, store.uri())
            stopping = pool.submit(api.stop, sweep, store=store.uri())
            wait_for(lambda: len(store.list(activity.STOPS)) == 2, "both to be asked")
        assert stopping.result(60)["stopped"] == ["small", "small"]
    assert all(isinstance(run.exception(), StoppedError) for run in runs) and not store.list("runs")


def test_runs_wait_for_the_first_free_slot():
    assert [waiting_time(map(Job, [5, 1, 1, 4]), slots) for slots in (1, 2, 3, 9)] == [11, 6, 5, 5]
    assert waiting_time([Job(5), Job(1), Job(2, not_before=5), Job(3, not_before=5)], 2) == 8


@pytest.mark.parametrize("price", [float("nan"), float("inf"), -1])
def test_a_price_is_a_number(price):
    with pytest.raises(InputError, match="--price"):
        api.estimate("demo", price=price)


@pytest.mark.parametrize(
    ("workflow", "on_cluster"),
    [({"phase": "Running"}, True), ({"phase": "Failed", "finishedAt": "2020-01-01T00:00:00Z"}, False), (None, True)],
    ids=["still running", "ended before", "ended after"],
)
def test_a_sweep_that_ran_in_both_places_is_shown_where_it_ran_last(tmp_path, monkeypatch, workflow, on_cluster):
    monkeypatch.chdir(tmp_path)
    noisekit("step", "plan", sweep := write_sweep(tmp_path))
    assert api.status(sweep)["workflow"] is None  # there is no cluster
    status = workflow or {"phase": "Succeeded", "finishedAt": datetime.now(UTC).isoformat()}
    monkeypatch.setattr(whereabouts, "_on_cluster", lambda *_, **__: whereabouts.OnCluster(None, [{"status": status}]))
    assert isinstance(whereabouts.find(sweep, None, None, None), whereabouts.OnCluster) == on_cluster
    assert isinstance(whereabouts.find(sweep, "noisekit-store", "any", None), whereabouts.InStore)
