"""Writes format-N-wide.zip: a mix, a replay, a built-in recipe, a refiner, an audit and an acceptance sheet.

    python -m tests.stored.write_wide

The networks are the real ones, with most of their starting weights set to zero. Those get no gradient and stay zero,
so that files of 45 MB pack into one or two.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import safetensors.torch
import torch

from noisekit import api
from noisekit.storage import documents
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.execute import execute
from noisekit.sweep.run_folder import RunFolder
from noisekit.sweep.schema import load_sweep
from noisekit.trainers import backbones
from noisekit.trainers.mmdet import model
from tests.stored.write import CONFIG
from tests.support.sweeps import write_sweep

MIX = "{name: mix, annotators: [{noise: uniform, level: 2, share: 3}, {noise: relative, level: 0.1}]}"
SWEEPS = {
    "mix": [f"noise={MIX}", "levels=0,1"],
    "replay": ["noise={name: replay, audit: audit.json}", "levels=0,1"],
    "built-in": ["recipe={name: tiny, image_size: 64, iterations: 12, batch_size: 2}", "levels=0"],
}


def hollow_backbone():
    weights = safetensors.torch.load(backbones.download("timm/resnet18.a1_in1k"))
    for name, value in weights.items():
        if name.startswith(("layer2", "layer3", "layer4")):
            value.zero_()
    return safetensors.torch.save(weights)


@torch.no_grad()
def load_hollow(detector, weights):
    model.load_backbone(detector, hollow_backbone())
    for layer in detector.roi_head.bbox_head.shared_fcs:
        layer.weight[8:] = 0
        layer.bias[8:] = 0


def write_sheet_and_audit():
    """The sheet comes from a sweep that really learns, whose store is not kept."""
    with tempfile.TemporaryDirectory() as scratch:
        recipe = {"name": "tiny", "image_size": 96, "iterations": 80}
        summary = api.run(write_sweep(Path(scratch), 60, 30, levels=[0, 10], recipe=recipe, keep=0.7), store=scratch)
        shutil.copy(Path(summary["report"]).with_name("acceptance.json"), ".")
    api.noise("train.json", "sloppy.json", noise="radial", level=12)
    page = Path(api.audit("train.json", "sloppy.json", spec="acceptance.json")["report"])
    shutil.copy(page.with_name("audit.json"), ".")


def write_refiner():
    with mock.patch.object(backbones, "download", return_value=hollow_backbone()):
        api.refine_train("train.json", "boxes.refiner", images="train", iterations=150, batch_size=16)
    api.noise("test.json", "loose.json", noise="relative", level=0.4)
    api.refine_apply("boxes.refiner", "loose.json", "refined.json", images="test", out="noisekit-reports/refined")


def write_store():
    store = open_store("store")
    for name, changes in SWEEPS.items():
        changes = [f"name={name}", *changes]
        if name == "built-in":
            plan, _ = prepare(load_sweep(Path("sweep.yaml"), changes), store)
            with mock.patch("noisekit.trainers.mmdet.training.load_backbone", load_hollow):
                execute(RunFolder(store, plan, plan.runs[0]), Context(threads=1))
        api.run("sweep.yaml", store="store", overrides=changes)
    Path("sweeps.json").write_text(json.dumps(SWEEPS))


def write(folder):
    os.chdir(folder)
    Path("narrow.py").write_text(CONFIG)
    recipe = {"name": "narrow.py", "image_size": 64, "iterations": 4, "batch_size": 2}
    write_sweep(folder, train=16, test=4, recipe=recipe)
    write_sheet_and_audit()
    write_refiner()
    write_store()
    for pattern in ("noisekit-reports", "store/backbones", "store/sweeps/*/*/report", "__pycache__"):
        for unwanted in folder.glob(pattern):
            shutil.rmtree(unwanted)


if __name__ == "__main__":
    target = Path(__file__).absolute().with_name(f"format-{documents.FORMAT}-wide")
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.make_archive(target, "zip", scratch)
