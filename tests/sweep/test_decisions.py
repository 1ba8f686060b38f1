"""Sweeps that forecast some levels, or refine their labels, with real training."""

import csv
import json
from pathlib import Path

import pytest

from noisekit import api
from noisekit.errors import InputError
from tests.support.sweeps import edit_json, noisekit, noisekit_json, write_sweep


@pytest.mark.slow
def test_anchors_are_trained_and_the_other_levels_forecast(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = {"name": "tiny", "image_size": 96, "iterations": 60}
    sweep = write_sweep(tmp_path, train=40, test=12, levels=[0, 3, 6, 10], train_levels=[0, 10], recipe=recipe)
    summary = noisekit_json("run", sweep)
    assert [run["level"] for run in summary["runs"]] == [0, 10]
    assert [(row["level"], row["trained"]) for row in summary["forecast"]] == [(3, False), (6, False)]
    assert {fit["points"] for fit in summary["fits"]} == {2}
    assert summary["runs"][0]["box"]["AP"] > summary["forecast"][1]["box"]["AP"] > summary["runs"][1]["box"]["AP"]
    assert summary["tolerance"][0]["forecast"] and "by forecast" in summary["conclusions"][0]
    page = Path(summary["report"])
    assert "3 (forecast)" in page.read_text() and "6 forecast" in noisekit("report", sweep).stdout
    assert {row["level"] for row in csv.DictReader((page.parents[1] / "scores.csv").open())} == {"0.0", "10.0"}

    (done,) = tmp_path.glob(f"noisekit-store/runs/{summary['runs'][1]['digest']}/done.json")
    done.rename(aside := tmp_path / "done.json")
    partial = api.report(sweep)
    assert partial["forecast"][0]["anchors"] == [0] and "finish its missing runs" in partial["caveats"][-1]
    (clean,) = tmp_path.glob(f"noisekit-store/runs/{summary['runs'][0]['digest']}/done.json")
    aside.rename(done)
    clean.rename(aside)
    assert Path(partial["report"]).with_name("forecast.csv").exists()
    assert not Path(api.report(sweep)["report"]).with_name("forecast.csv").exists()
    aside.rename(clean)

    full = api.run(sweep, overrides=["levels=0,10", "train_levels=null", "keep=0.7"])
    assert [(row["level"], row["anchors"], row["trained"]) for row in full["forecast"]] == [(10, [0], True)]
    assert "Forecast against trained" in Path(full["report"]).read_text()

    assert full["tolerance"][0]["low"] is None and full["acceptance"] is None
    assert "--set seeds=0,1,2" in full["caveats"][-1]

    api.noise("train.json", "sloppy.json", noise="uniform", level=10)
    found = api.audit("train.json", "sloppy.json", sweep=sweep, out="audit")
    lost = full["runs"][0]["box"]["AP"] - full["runs"][1]["box"]["AP"]
    assert found["cost"]["sweep"]["box"] == pytest.approx(lost, rel=0.05)

    replay = ["noise={name: replay, audit: audit/audit.json}", "levels=0,1", "train_levels=null"]
    assert [run["needs"] for run in api.dry_run(sweep, overrides=replay)["runs"]] == ["nothing", "train"]


REFINED = {
    "noise": "relative",
    "levels": [0, 0.5],
    "recipe": {"name": "tiny-cascade", "image_size": 64, "iterations": 10, "batch_size": 2},
    "refine": {"trusted": 0.5, "iterations": 50, "batch_size": 8, "passes": 1},
}


@pytest.mark.slow
def test_one_refiner_serves_every_level_and_never_sees_what_it_refines(tmp_path):
    sweep, store = write_sweep(tmp_path, train=20, paper="voc", **REFINED), tmp_path / "store"
    summary = noisekit_json("run", sweep, "--store", store)
    runs = {(run["level"], run["arm"]): run["digest"] for run in summary["runs"]}
    assert list(runs) == [(0, "noisy"), (0.5, "noisy"), (0, "refined"), (0.5, "refined")]
    assert {fit["points"] for fit in summary["fits"]} == {2}
    assert len(list(store.glob("runs/*/*/refiner.safetensors"))) == 1

    def boxes(run):
        (path,) = store.glob(f"runs/{runs[run]}/attempt-*/train.json")
        return [(each["image_id"] - 1, each["bbox"]) for each in json.loads(path.read_text())["annotations"]]

    page = Path(summary["report"])
    trusted = json.loads((page.parents[1] / "plan.json").read_text())["refining"]["trusted"]
    clean, noisy, refined = boxes((0, "noisy")), boxes((0.5, "noisy")), boxes((0.5, "refined"))
    assert all((a == b == c) == (a[0] in trusted) for a, b, c in zip(clean, noisy, refined, strict=True))
    low, high = summary["refinement"]["levels"]
    assert low["refined_iou"] > 0.97 and high["refined_iou"] > high["noisy_iou"] + 0.05
    assert "whose protocol differs" in page.read_text() and "45.33" in page.read_text()

    def refiner_needs():
        return api.dry_run(sweep, store=store, overrides=["levels=0,0.2,0.5"])["refiner"]["needs"]

    def move_a_box(is_trusted):
        row = next(row for row, (image, _) in enumerate(clean) if (image in trusted) == is_trusted)
        edit_json(tmp_path / "train.json", lambda content: content["annotations"][row].update(bbox=[9, 9, 30, 30]))

    move_a_box(is_trusted=False)
    assert refiner_needs() == "nothing"
    move_a_box(is_trusted=True)
    assert refiner_needs() == "train"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["refine=null", "train_levels=0"], "Add 0.5 to train_levels"),
        (["train_levels=0,0.5,0.7"], "0.7 is not among the levels"),
        (["noise=missing"], "the refiner repairs boxes"),
        (["refine.trusted=0.1"], "a refiner needs at least"),
        (["refine.pases=2"], "Did you mean 'passes'"),
        (["noise=replay"], "needs the audit.json"),
        (["noise={name: mix, annotators: [{noise: unifrom, level: 1}]}"], "Did you mean 'uniform'"),
        (["refine=null", "noise=simplify"], "changes only masks"),
    ],
)
def test_a_sweep_that_could_not_work_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        api.dry_run(write_sweep(tmp_path, **REFINED), store=tmp_path / "store", overrides=changes)
