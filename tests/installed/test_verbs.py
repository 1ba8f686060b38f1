"""Every verb that needs no cluster, briefly, from the wheel and the newest packages. Use `make test-installed`."""

import json
import shutil
from pathlib import Path

from tests.support.official import write_cityscapes
from tests.support.sweeps import write_sweep

OVERLAY = Path(__file__).parents[2] / "k8s/overlays/eks"


def test_a_first_sweep_with_two_workers_and_all_that_follows_from_it(installed, tmp_path):
    recipe = {"name": "tiny", "image_size": 96, "iterations": 80, "batch_size": 2}
    write_sweep(tmp_path, train=30, test=12, levels=[0, 5, 10], recipe=recipe, precision="auto")
    summary = json.loads(installed("run", "sweep.yaml", "--jobs", 2, "--json"))
    assert [run["level"] for run in summary["runs"]] == [0, 5, 10]
    assert summary["runs"][0]["box"]["AP"] > 0.1
    assert summary["finding"] in installed("report", "sweep.yaml")

    changes = ["--set", "name=other", "--set", "noise=radial", "--set", "levels=0,3"]
    plan = installed("step", "plan", "sweep.yaml", *changes).strip()
    assert installed("step", "execute", plan, 1).startswith("box AP")
    assert "radial noise" in installed("step", "aggregate", plan)
    assert "other" in installed("compare", "sweep.yaml", "other")
    assert "Succeeded" in installed("status", "other") and "not running" in installed("stop", "other")
    assert "3 of 3" in installed("list") and "Nothing in" in installed("prune", "--yes")
    assert "weights.pth" in installed("export", "sweep.yaml", "model")
    assert "ms a step" in installed("estimate", "sweep.yaml", "--set", "recipe.iterations=8", "--jobs", 1)

    (results,) = tmp_path.glob(f"noisekit-store/runs/{summary['runs'][0]['digest']}/predictions/*.json")
    assert json.loads(installed("eval", "test.json", results, "--json"))["box"] == summary["runs"][0]["box"]
    assert "forecast" in installed("forecast", "test.json", results, "--levels", "0,2,4")
    installed("noise", "train.json", "sloppy.json", "--noise", "radial", "--level", 3)
    audit = json.loads(
        installed("audit", "train.json", "sloppy.json", "--images", "train", "--sweep", "other", "--json")
    )
    assert audit["box"]["bias"] > 0 and audit["cost"]["clean"]


def test_a_refiner_trains_and_applies(installed, tmp_path):
    write_sweep(tmp_path, train=16)
    installed("noise", "test.json", "loose.json", "--noise", "relative", "--level", 0.4)
    installed("refine", "train", "train.json", "boxes.refiner", "--images", "train", "--iterations", 10)
    command = ["refine", "apply", "boxes.refiner", "loose.json", "out.json", "--images", "test", "--no-weigh", "--json"]
    assert json.loads(installed(*command))["moved"] > 0


def test_the_verbs_on_datasets_and_settings(installed, tmp_path):
    tree = write_cityscapes(tmp_path / "tree")
    assert "10 images" in installed("check", tree / "gtFine/train", "--images", tree / "leftImg8bit/train")
    assert json.loads(installed("convert", tree / "gtFine/val", "val.json", "--json"))["objects"] == 8
    assert "8 train" in installed("data", "cityscapes", tree)
    assert "6 to train" in installed("run", "cityscapes-radial", "--dry-run")
    config = "recipe=mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"
    assert "5 to train" in installed("run", "demo", "--dry-run", "--set", config)

    shutil.copy(OVERLAY / "cluster.yaml", tmp_path)
    installed("render", "cluster.yaml", "rendered")
    for path in (OVERLAY / "rendered").iterdir():
        assert (tmp_path / "rendered" / path.name).read_text() == path.read_text()


def test_a_sweep_and_a_refiner_on_photographs(installed, real_data):
    berries = real_data / "strawberries"
    labels = {split: berries / split / "_annotations.coco.json" for split in ("train", "valid")}
    dataset = {"train": {"annotations": str(labels["train"])}, "test": {"annotations": str(labels["valid"])}}
    changes = [f"dataset={json.dumps(dataset)}", "dataset.classes=R_strawberry", "levels=0,5,10"]
    changes += ["recipe.iterations=60"]
    summary = json.loads(installed("run", "demo", "--jobs", 2, "--json", *(f"--set={each}" for each in changes)))
    assert len(summary["runs"]) == 3 and Path(summary["report"]).is_file()
    assert summary["runs"][0]["box"]["AP50"] > 0.3

    installed("refine", "train", labels["valid"], "boxes.refiner", "--iterations", 20)
    installed("noise", labels["valid"], "loose.json", "--noise", "relative", "--level", 0.4)
    command = ["refine", "apply", "boxes.refiner", "loose.json", "out.json", "--images", berries / "valid", "--json"]
    assert json.loads(installed(*command, "--no-weigh"))["moved"] > 0
