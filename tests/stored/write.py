"""Writes format-N.zip: what users keep, as this version writes it. Run it when a format's number rises.

    python -m tests.stored.write

The detector is a few channels wide, so that its weights are small. It learns nothing.
"""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from noisekit import api
from noisekit.errors import StoppedError
from noisekit.storage import documents
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.execute import execute
from noisekit.sweep.run_folder import RunFolder
from noisekit.sweep.schema import load_sweep
from tests.support.progress import stopping_at
from tests.support.sweeps import write_sweep

CONFIG = """
_base_ = "mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py"
pooled = dict(out_channels=4)
proposals = dict(nms_pre=50, max_per_img=10)
model = dict(
    backbone=dict(depth=18, base_channels=1, stem_channels=1, frozen_stages=-1, init_cfg=None),
    neck=dict(in_channels=[1, 2, 4, 8], out_channels=4),
    rpn_head=dict(in_channels=4, feat_channels=4),
    roi_head=dict(
        bbox_roi_extractor=pooled,
        mask_roi_extractor=pooled,
        bbox_head=dict(in_channels=4, fc_out_channels=8),
        mask_head=dict(in_channels=4, conv_out_channels=4),
    ),
    train_cfg=dict(rpn_proposal=proposals),
    test_cfg=dict(rpn=proposals, rcnn=dict(max_per_img=10)),
)
"""


def write(folder):
    os.chdir(folder)
    Path("narrow.py").write_text(CONFIG)
    recipe = {"name": "narrow.py", "image_size": 64, "iterations": 4, "batch_size": 2}
    sweep = write_sweep(folder, train=4, test=2, recipe=recipe)
    api.run(sweep, store="store")

    # A third run is left half done.
    plan, _ = prepare(load_sweep(sweep, ["name=unfinished", "levels=0,4,8"]), store := open_store("store"))
    context = Context(threads=1, **stopping_at(2))
    with suppress(StoppedError):
        execute(RunFolder(store, plan, plan.runs[-1]), context)

    api.noise("train.json", "sloppy.json", noise="radial", level=2)
    shutil.copy(Path(api.audit("train.json", "sloppy.json")["report"]).with_name("audit.json"), folder)
    for unwanted in (folder / "noisekit-reports", *folder.glob("store/sweeps/*/*/report"), *folder.glob("__pycache__")):
        shutil.rmtree(unwanted)


if __name__ == "__main__":
    target = Path(__file__).absolute().with_name(f"format-{documents.FORMAT}")
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        shutil.make_archive(target, "zip", scratch)
