"""What each released format left with users still opens, whole. Never write these zip files again; add another."""

import json
import shutil
from pathlib import Path

import pytest

from noisekit import api
from noisekit.errors import InputError
from noisekit.storage import documents
from noisekit.storage.store import open_store
from noisekit.sweep.plan import latest_plan
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.execute import execute
from noisekit.sweep.run_folder import RunFolder
from tests.support.sweeps import edit_json, noisekit


@pytest.fixture(params=range(1, documents.FORMAT + 1), autouse=True)
def unpacked(request, tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def test_a_finished_sweep_reports_what_it_did_and_the_new_trainer_does_not_take_its_runs():
    (stored,) = Path("store/sweeps/small").glob("*/summary.json")
    assert api.report("small", store="store")["runs"] == json.loads(stored.read_text())["runs"]
    assert api.report("sweep.yaml", store="store")["runs"] == json.loads(stored.read_text())["runs"]
    assert [run["needs"] for run in api.dry_run("sweep.yaml", store="store")["runs"]] == ["train", "train"]


def test_weights_predict_again_and_no_other_trainer_finishes_a_checkpoint():
    plan = latest_plan(store := open_store("store"), "unfinished")
    finished, _, halfway = (RunFolder(store, plan, run) for run in plan.runs)
    before = json.loads(store.get(key := finished.key(finished.predictions)))["annotations"]
    store.delete([key, finished.key(finished.scores())])
    execute(finished, Context(threads=1))
    scores = [[each["score"] for each in own] for own in (before, json.loads(store.get(key))["annotations"])]
    assert scores[0] and scores[1] == pytest.approx(scores[0], abs=0.01)
    with pytest.raises(InputError, match="or plan again"):
        execute(halfway, Context(threads=1))
    assert halfway.state() == ("resume", 2)


def test_an_audit_can_be_replayed():
    assert api.noise("test.json", "out.json", noise="replay", level=1, audit="audit.json")["noised"] > 0


def test_a_store_of_a_newer_format_is_refused():
    edit_json(Path("store/sweeps/small/latest.json"), lambda content: content.update(format=documents.FORMAT + 1))
    assert "Upgrade noisekit" in noisekit("report", "small", "--store", "store", status=2).stderr
