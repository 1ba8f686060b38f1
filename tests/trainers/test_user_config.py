"""MMDetection configs as recipes."""

import json
from pathlib import Path

import mmcv.ops
import pytest
import safetensors.torch
import torch
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

from noisekit.errors import InputError
from noisekit.storage.store import open_store
from noisekit.sweep import starting_weights
from noisekit.sweep.schema import load_sweep
from noisekit.trainers import backbones
from noisekit.trainers.contract import Task
from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.options import RecipeOptions, flatten
from noisekit.trainers.mmdet.predict import predict
from noisekit.trainers.mmdet.training import DetectorTraining
from tests.support.sweeps import noisekit_json, write_sweep
from tests.support.training import recipe_of, run_training

RETINANET = """
_base_ = "mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"
model = dict(
    neck=dict(out_channels=32),
    bbox_head=dict(in_channels=32, feat_channels=32, stacked_convs=1, anchor_generator=dict(octave_base_scale=2)),
)
optim_wrapper = dict(_delete_=True, type="AmpOptimWrapper", optimizer=dict(type="AdamW", lr=1e-3))
optim_wrapper["clip_grad"] = dict(max_norm=9)
param_scheduler = [dict(type="CosineAnnealingLR", by_epoch=True, convert_to_iter_based=True)]
"""


def read(name, images=6, masks=True, **options):
    chosen = RecipeOptions(name=str(name), **options).with_files_read()
    return flatten(RecipeOptions.model_validate_json(chosen.model_dump_json()), classes=3, masks=masks, images=images)


@pytest.mark.slow
def test_a_retinanet_sweep_learns_and_its_recipe_is_stored_as_data(tmp_path):
    (tmp_path / "retina.py").write_text(RETINANET)
    recipe = {"name": "retina.py", "image_size": 96, "iterations": 60}
    summary = noisekit_json(
        "run", write_sweep(tmp_path, train=30, levels=[0], recipe=recipe), "--store", tmp_path / "store"
    )
    (run,) = summary["runs"]
    assert run["box"]["AP50"] > 0.15 and run["mask"] is None
    plan = json.loads((Path(summary["report"]).parents[1] / "plan.json").read_text())
    assert (plan["flat_recipe"]["model"]["type"], plan["flat_recipe"]["model"]["bbox_head"]["num_classes"]) == (
        "RetinaNet",
        3,
    )
    assert "stands in for the config&#39;s torchvision://resnet18" in Path(summary["report"]).read_text()


def test_a_stock_config_follows_its_own_schedule_at_any_length(shapes):
    def rates(**options):
        recipe = read("mmdet::retinanet/retinanet_r18_fpn_1x_coco.py", images=2000, **options)
        training = DetectorTraining(recipe, Task(0, "fp32", shapes))
        seen = []
        for twelfth in (7.5, 8, 11):
            training.schedule.advance_to(round(recipe.steps * twelfth / 12))
            seen.append(training.optim_wrapper.get_lr()["lr"][0])
        return seen

    for_two_images = 0.01 * 2 / 16
    assert rates() == rates(iterations=48) == pytest.approx([for_two_images / drop for drop in (1, 10, 100)])


SMALL = {
    "yolox": """
_base_ = "mmdet::yolox/yolox_nano_8xb8-300e_coco.py"
steps = [dict(type="Mosaic", img_scale=(64, 64)), dict(type="MixUp", img_scale=(64, 64), ratio_range=(0.8, 1.6)),
         dict(type="Resize", scale=(64, 64)), dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1)),
         dict(type="PackDetInputs")]
train_dataloader = dict(batch_size=2, dataset=dict(pipeline=steps))
resizing = dict(type="BatchSyncRandomResize", random_size_range=(64, 96), interval=1)
test_dataloader = dict(dataset=dict(pipeline=[dict(type="Resize", scale=(64, 64)), dict(type="PackDetInputs")]))
model = dict(data_preprocessor=dict(batch_augments=[resizing]), test_cfg=dict(score_thr=0))
""",
    "cascade masks": """
_base_ = "mmdet::cascade_rcnn/cascade-mask-rcnn_r50_fpn_1x_coco.py"
steps = [dict(type="LoadAnnotations", with_mask=True), dict(type="Resize", scale=(64, 64)), dict(type="PackDetInputs")]
train_dataloader = test_dataloader = dict(dataset=dict(pipeline=steps))
few = dict(nms_pre=10, max_per_img=4)
model = dict(
    backbone=dict(depth=18, init_cfg=None), neck=dict(in_channels=[64, 128, 256, 512]),
    train_cfg=dict(rpn_proposal=few), test_cfg=dict(rpn=few, rcnn=dict(max_per_img=3)),
)
""",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_other_kinds_of_detector_and_pipeline_train_and_predict(shapes, tmp_path, name):
    (tmp_path / "config.py").write_text(SMALL[name])
    recipe = read(tmp_path / "config.py", iterations=2, learning_rate=1e-4)
    training = DetectorTraining(recipe, Task(0, "fp32", shapes))
    run_training(training)
    detections = predict(training.model, recipe, shapes, lambda done: None)
    assert training.history.losses[-1]["loss"] > 0
    assert set(detections.image.tolist()) == set(range(len(shapes.images)))
    assert set(detections.label.tolist()) <= {0, 1, 2}
    assert ((detections.scores > 0) & (detections.scores <= 1)).all()
    assert (detections.boxes[:, 2:] > 0).all()
    # In the image's own pixels, and not in the 64 that the model saw.
    assert (detections.boxes[:, :2] + detections.boxes[:, 2:] / 2).max() > 64
    assert set(detections.rles.astype(bool).tolist()) == {name == "cascade masks"}


def test_a_configs_own_checkpoint_travels_as_safetensors(shapes, tmp_path, monkeypatch):
    from noisekit.sweep.prepare import prepare

    weights = safetensors.torch.load(backbones.download("timm/resnet18.a1_in1k"))
    torch.save(weights | {"bn1.bias": torch.full((64,), 7.0)}, tmp_path / "mine.pth")
    monkeypatch.setattr(backbones, "_kept", lambda name: tmp_path / name)
    (tmp_path / "retina.py").write_text(
        f"{RETINANET}model['backbone'] = dict(init_cfg=dict(checkpoint='{tmp_path}/mine.pth'))"
    )
    plan, _ = prepare(load_sweep(write_sweep(tmp_path, recipe="retina.py")), store := open_store(tmp_path / "store"))
    assert "mine.pth" not in json.dumps(plan.flat_recipe)
    model = DetectorTraining(
        plan.trainer.recipe,
        Task(0, "fp32", shapes, starting_weights=starting_weights.read(store, plan.recipe.starting_weights)),
    ).model
    assert (model.backbone.bn1.bias == 7).all()


@pytest.mark.parametrize("line", ["load_from = '{}'", "model['init_cfg'] = dict(type='Pretrained', checkpoint='{}')"])
def test_a_whole_detectors_checkpoint_is_kept(tmp_path, monkeypatch, line):
    state = {"bbox_head.retina_reg.bias": torch.full((36,), 7.0)}
    torch.save({"state_dict": state, "message_hub": Path("an object, as mmengine saves")}, tmp_path / "mine.pth")
    monkeypatch.setattr(backbones, "_kept", lambda name: tmp_path / name)
    scratch = "model['backbone'] = dict(init_cfg=None)\n"
    (tmp_path / "config.py").write_text(RETINANET + scratch + line.format(tmp_path / "mine.pth"))
    kept = safetensors.torch.load(backbones.download(read(tmp_path / "config.py").backbone))
    assert (kept["bbox_head.retina_reg.bias"] == 7).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model = dict(", r"cannot use .*config\.py: '\(' was never closed"),
        ("model = dict()", "it has no 'train_dataloader'"),
        (RETINANET + "model['type'] = 'RetinaNett'", "RetinaNett"),
        (RETINANET + "custom_imports = dict(imports=['mine'])", "code of its own"),
    ],
    ids=range(4),
)
def test_a_wrong_config_is_refused_where_it_is_read(tmp_path, text, message):
    (tmp_path / "config.py").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "config.py")


@pytest.mark.parametrize(
    "node", [{"type": "os.system"}, {"type": "print(1)"}, {"type": "Pretrained", "checkpoint": "x"}]
)
def test_a_stored_recipe_cannot_name_code(node):
    stored = recipe_of("tiny").model_dump()
    stored["model"]["test_cfg"]["rcnn"]["nms"] = node
    with pytest.raises(ValueError, match="not a plain class"):
        Recipe.model_validate(stored)


def test_the_focal_loss_that_a_gpu_would_call_equals_mmdetections_own():
    logits, labels = torch.randn(20, 3, requires_grad=True), torch.randint(4, (20,))
    ours = mmcv.ops.sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, "sum")
    stock = py_sigmoid_focal_loss(logits, torch.eye(4)[labels, :3], reduction="sum")
    torch.testing.assert_close((ours, *torch.autograd.grad(ours, logits)), (stock, *torch.autograd.grad(stock, logits)))
