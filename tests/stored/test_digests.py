"""Digests name what users have stored, so one that moves makes noisekit pay for finished work again.

digests.json was written by release 0.1.0. An entry may change only with the version that it covers, and with a line
in the changelog. `python -m tests.stored.test_digests` prints today's.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from noisekit import api
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.schema import load_sweep
from noisekit.trainers.mmdet.trainer import MMDetTrainer
from tests.support.labels import saved

HERE = Path(__file__).absolute().parent
SHAPES = ["uniform", "radial", "shrink", "simplify"]
SHARES = ["relative", "missing", "class-flip"]
ANNOTATORS = "[{noise: uniform, level: 2, share: 3}, {noise: relative, level: 0.1, share: 0.5}]"
CASES = {
    **{f"noise {name}": [f"noise={name}", "levels=0,0.5,4"] for name in SHAPES},
    **{f"noise {name}": [f"noise={name}", "levels=0,0.3"] for name in SHARES},
    "noise mix": [f"noise={{name: mix, annotators: {ANNOTATORS}}}", "levels=0,1"],
    "noise mix, default": ["noise=mix", "levels=0,2"],
    "noise mix, no share": ["noise={name: mix, annotators: [{noise: shrink, level: 2}]}"],
    "noise mix, share 1": ["noise={name: mix, annotators: [{noise: shrink, level: 2, share: 1}]}"],
    "noise replay": ["noise={name: replay, audit: audit.json}", "levels=0,1"],
    **{f"recipe {name}": [f"recipe={name}"] for name in ("standard", "paper", "tiny-cascade", "cascade")},
    "recipe options": ["recipe={name: standard, image_size: [640, 480], epochs: 3, batch_size: 4, score_epoch: 2}"],
    "recipe rate": ["recipe.learning_rate=1e-3", "recipe.iterations=50"],
    "recipe config": ["recipe=narrow.py"],
    "bf16": ["precision=bf16"],
    "seeds": ["seeds=1,7"],
    "forecast levels": ["levels=0,2,4", "train_levels=0,4", "keep=0.9"],
    "paper": ["paper=coco"],
    "dataset classes": ["dataset.classes=triangle,disc"],
    "dataset split": ["dataset.test=", "dataset.split={test: 0.25, val: 0.1, seed: 3}"],
    "dataset val": ["dataset.val={annotations: sloppy.json, images: train}"],
    "dataset of boxes": ["dataset.train.annotations=boxes.json"],
    "dataset untidy": ["dataset.train.annotations=untidy.json", "dataset.test.annotations=loose.json"],
    "refiner tiny": ["noise=relative", "levels=0,0.5", "refine={trusted: 0.6}"],
    "refiner paper": ["noise=relative", "levels=0,0.5", "refine={recipe: paper, trusted_boxes: 26, weigh: false}"],
}


def digests_of(changes):
    preview = api.dry_run("sweep.yaml", store="empty", overrides=["recipe=tiny", *changes])
    return {
        "plan": preview["plan"].split("/")[2],  # it covers the dataset's digest, and the keys of predictions and scores
        "runs": [run["digest"] for run in preview["runs"]],
        "refiner": preview["refiner"] and preview["refiner"]["digest"],
    }


def unpack(folder):
    """The stored sample, and two more training files: one of boxes, and one that needs repairs."""
    shutil.unpack_archive(HERE / "format-1-wide.zip", folder)
    content = json.loads((folder / "train.json").read_text())
    objects = content["annotations"]
    saved(folder / "boxes.json", content | {"annotations": [each | {"segmentation": []} for each in objects]})
    objects[0] |= {"area": 0}
    objects[1] |= {"iscrowd": 1}
    objects[2] |= {"segmentation": {"size": [256, 256], "counts": [1000, 40, 216, 40, 64240]}}
    objects[3] |= {"segmentation": [], "bbox": [5, 5, 0, 9]}
    saved(folder / "untidy.json", content)
    return folder


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("sample"))


@pytest.mark.parametrize("case", CASES)
def test_a_digest_stays_as_it_was_released(case, sample, monkeypatch):
    """But for the trainer's version."""
    monkeypatch.setattr(MMDetTrainer, "version", 1)
    monkeypatch.chdir(sample)
    assert digests_of(CASES[case]) == json.loads((HERE / "digests.json").read_text())[case]


def test_a_dataset_keeps_its_digest(sample, tmp_path):
    prepare(load_sweep(sample / "sweep.yaml"), open_store(shutil.copytree(sample / "store", tmp_path / "store")))
    assert len(list((tmp_path / "store/datasets").iterdir())) == 1


if __name__ == "__main__":
    MMDetTrainer.version = 1
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(unpack(Path(scratch)))
        lines = [f" {json.dumps(case)}: {json.dumps(digests_of(changes))}" for case, changes in CASES.items()]
    print("{", ",\n".join(lines), "}", sep="\n")
