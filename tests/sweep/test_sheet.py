"""A sweep's acceptance sheet. The runs' predictions are made up, so nothing is trained."""

import json
from pathlib import Path

import numpy as np
import pytest

from noisekit import api
from noisekit.analysis.audit.acceptance import sensitivity
from noisekit.data.detections import Detections
from noisekit.noise.moves import move_edges
from noisekit.storage import documents
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.run_folder import Record, RunFolder
from noisekit.sweep.schema import load_sweep
from tests.support.sweeps import write_sweep


def finished_sweep(folder, harm):
    """Each model has learnt `harm` times its noise."""
    sweep = write_sweep(folder, train=30, test=30, levels=[0, 0.5, 1, 3], seeds=[0, 1, 2], keep=0.8)
    store = open_store(folder / "store")
    plan, dataset = prepare(load_sweep(sweep), store)
    truth = dataset.labels("test").labels
    record = Record("2020-01-01T00:00:00+00:00", "cpu", 1, {}, 0, 1.0, [{"step": 1, "loss": 1.0}], [])
    for run in plan.runs:
        random = np.random.default_rng(run.seed)
        boxes = move_edges(truth, harm * run.level + random.normal(0, 1, (len(truth), 4))).boxes
        detections = Detections(truth.image, truth.label, boxes, random.random(len(truth)), np.full(len(truth), None))
        run_folder = RunFolder(store, plan, run)
        run_folder.commit("attempt-1", {"run.json": documents.encode(record)})
        store.put(run_folder.key(run_folder.predictions), documents.encode({"annotations": detections.to_results()}))
    return sweep


def test_a_sweeps_sheet_holds_a_delivery_to_what_training_showed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep = finished_sweep(tmp_path, harm=3)
    summary = api.report(sweep, store="store")
    sheet = summary["acceptance"]
    assert sheet["classes"] == list(summary["runs"][0]["box"]["per_class"])
    assert sheet["allowances"][0]["loss"] == pytest.approx(0.2)
    assert "tightened" in sheet["notes"][-1]
    spec = Path(summary["report"]).with_name("acceptance.json")
    assert json.loads(spec.read_text()) == sheet

    api.noise("train.json", "sloppy.json", noise="uniform", level=2 * summary["tolerance"][0]["level"])
    assert api.audit("train.json", "sloppy.json", spec=spec)["verdict"]["outcome"] == "fail"

    monkeypatch.delattr(sensitivity, "allowances_for")  # what it gave is kept in the store
    assert api.report(sweep, store="store")["acceptance"] == sheet
