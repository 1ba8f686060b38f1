"""The wider sample of what release 0.1.0 left with users. Never write the zip file again; add another."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from noisekit import api
from noisekit.data.coco import read_coco
from noisekit.storage.store import open_store
from noisekit.sweep.plan import latest_plan
from tests.support.sweeps import noisekit


@pytest.fixture(autouse=True)
def unpacked(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("format-1-wide.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("name", ["mix", "replay", "built-in"])
def test_a_sweep_reports_what_it_did(name):
    (stored,) = Path("store/sweeps", name).glob("*/summary.json")
    assert api.report(name, store="store")["runs"] == read(stored)["runs"]


@pytest.mark.slow
def test_a_builtin_recipes_weights_predict_again():
    plan = latest_plan(open_store("store"), "built-in")
    (path,) = Path("store/runs", plan.runs[0].digest).glob("predictions/*.json")
    before = [each["score"] for each in read(path)["annotations"]]
    path.unlink()
    shutil.rmtree(path.parents[1] / "scores")
    noisekit("step", "execute", plan.key, 0, "--store", "store")
    after = [each["score"] for each in read(path)["annotations"]]
    assert len(before) > 20
    assert sorted(after)[-20:] == pytest.approx(sorted(before)[-20:], abs=0.002)


def test_a_refiner_moves_boxes_as_it_did():
    api.refine_apply("boxes.refiner", "loose.json", "again.json", images="test")
    loose, before, after = (read_coco(Path(f"{name}.json")).labels.boxes for name in ("loose", "refined", "again"))
    assert np.abs(before - loose).mean() > 2
    assert np.abs(after - before).mean() < 0.5  # a CPU with bf16 rounds otherwise


def test_an_acceptance_sheet_gives_its_verdict_and_an_audit_its_figures():
    stored = read("audit.json")
    audit = api.audit("train.json", "sloppy.json", spec="acceptance.json")
    assert audit["verdict"]["outcome"] == stored["verdict"]["outcome"] == "fail"
    for kind in ("box", "mask"):
        assert {name: audit[kind][name] for name in stored[kind]} == pytest.approx(stored[kind])
