import json
from pathlib import Path

import mmdet
import pytest
import torch
from mmengine import Config

from noisekit.trainers import backbones
from noisekit.trainers.contract import Task
from noisekit.trainers.mmdet.training import DetectorTraining
from tests.support.training import first_batch, recipe_of

STOCK = {
    "standard": "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py",
    "paper": "scratch/mask-rcnn_r50-scratch_fpn_gn-all_6x_coco.py",
}


@pytest.mark.parametrize("name", STOCK)
def test_the_full_recipes_are_mmdetections_own(name):
    stock = json.loads(
        json.dumps(Config.fromfile(Path(mmdet.__file__).parent / ".mim/configs" / STOCK[name]).to_dict())
    )
    stock["model"]["backbone"]["init_cfg"] = None  # the backbone's weights come from the store
    recipe = recipe_of(name, images=20_000, classes=80, batch_size=16)
    assert recipe.model == stock["model"]
    assert recipe.optim_wrapper | {"type": "OptimWrapper"} == stock["optim_wrapper"]
    (warm_up, drops), epoch = stock["param_scheduler"], 20_000 // 16
    assert recipe.param_scheduler[0] | {"begin": 0} == warm_up
    assert recipe.param_scheduler[1]["milestones"] == [epoch * milestone for milestone in drops["milestones"]]
    assert (recipe.steps, recipe.image_size) == (epoch * stock["train_cfg"]["max_epochs"], (1333, 800))


def test_the_papers_batch_rate_and_scored_epoch():
    recipe, epoch = recipe_of("paper", images=19_946), 9973
    assert (recipe.batch_size, recipe.optim_wrapper["optimizer"]["lr"]) == (2, 0.02)
    assert (recipe.kept_step, recipe.score_every) == (66 * epoch, 3 * epoch)
    assert recipe_of("paper", images=2400, score_epoch=65).kept_step == 65 * 1200


def test_standard_scales_its_rate_to_the_batch_and_its_drops_to_the_length():
    recipe = recipe_of("standard", batch_size=4, iterations=120)
    assert (recipe.optim_wrapper["optimizer"]["lr"], recipe.param_scheduler[1]["milestones"]) == (0.005, [80, 110])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "millions"), [("standard", 44.0), ("paper", 45.3)])
def test_the_full_models_take_real_steps(shapes, name, millions):
    recipe = recipe_of(name, image_size=96, iterations=100)
    recipe.model["train_cfg"]["rcnn"]["sampler"]["num"] = 32  # fewer RoIs through the same layers
    training = DetectorTraining(
        recipe, Task(0, "fp32", shapes, starting_weights=recipe.backbone and backbones.download(recipe.backbone))
    )
    before = {key: value.clone() for key, value in training.model.named_parameters()}
    assert sum(value.numel() for value in before.values()) / 1e6 == pytest.approx(millions, abs=0.1)
    for _ in range(3):
        training.learn_from(first_batch(training))
    moved = {key for key, value in training.model.named_parameters() if not torch.equal(value, before[key])}
    assert {"backbone.layer4.0.conv1.weight", "rpn_head.rpn_cls.bias", "roi_head.mask_head.conv_logits.bias"} <= moved
    assert ("backbone.conv1.weight" in moved) == (name == "paper")
    training.finish(pause=None)  # a GPU's losses are read late
    assert training.history.losses[-1]["loss"] < training.history.losses[0]["loss"]


@pytest.mark.slow
def test_the_full_cascade_takes_a_real_step_on_boxes(shapes):
    recipe = recipe_of("cascade", image_size=64, iterations=100)
    assert (recipe.masks, recipe.batch_size, recipe.optim_wrapper["optimizer"]["lr"]) == (None, 4, 1e-4)
    for stage in recipe.model["train_cfg"]["rcnn"]:
        stage["sampler"]["num"] = 16
    training = DetectorTraining(recipe, Task(0, "fp32", shapes, starting_weights=backbones.download(recipe.backbone)))
    before = next(training.model.backbone.parameters()).clone()
    training.learn_from(first_batch(training))
    training.finish(pause=None)
    assert {"s0.loss_cls", "s2.loss_bbox"} <= set(training.history.losses[0])
    assert not torch.equal(next(training.model.backbone.parameters()), before)
