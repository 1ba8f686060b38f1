import numpy as np
import pytest
import torch

from noisekit.refine.boxes.network import box_loss
from noisekit.refine.boxes.recipes import RefinerOptions
from noisekit.refine.boxes.refiner import BoxRefiner
from noisekit.refine.boxes.training import RefinerTraining
from noisekit.refine.boxes.weighing import Calibration
from noisekit.trainers import backbones


def test_the_loss_is_smooth_l1_plus_one_minus_giou():
    """The box (0.2, 0, 1.2, 1) against (0, 0.1, 1, 1): they share 0.72, cover 1.18, and are enclosed by 1.2."""
    loss = box_loss(torch.tensor([[0.2, 0, 0.2, 0]]), torch.tensor([[0, 0.1, 0, 0]]))
    assert loss.item() == pytest.approx((0.2**2 + 0.1**2 + 0.2**2) / 2 / 4 + 1 - (0.72 / 1.18 - 0.02 / 1.2))


@pytest.mark.slow
def test_the_papers_network_takes_real_steps_with_a_frozen_backbone(shapes, monkeypatch):
    monkeypatch.setattr("noisekit.refine.boxes.llrn.SIDE", 128)  # fewer pixels and units, through the same layers
    monkeypatch.setattr("noisekit.refine.boxes.llrn.HIDDEN", 64)
    recipe = RefinerOptions(recipe="paper", passes=3, batch_size=2, iterations=4).flatten(images=6, boxes=20)
    training = RefinerTraining(recipe, shapes, "fp32", backbones.download(recipe.backbone))
    before = {name: value.clone() for name, value in training.network.named_parameters()}
    for _ in range(2):
        training.step()
    moved = {name for name, value in training.network.named_parameters() if not torch.equal(value, before[name])}
    assert {"offsets.weight", "hidden.1.weight", "neck.layer_blocks.0.0.weight"} <= moved
    assert not [name for name in moved if name.startswith("backbone.features")]

    refiner = BoxRefiner(recipe, training.network, Calibration())
    boxes = [
        each.refine(shapes, weigh=False).boxes for each in (refiner, BoxRefiner.decode(refiner.encode(), "", "fp32"))
    ]
    assert np.array_equal(*boxes) and not np.array_equal(boxes[0], shapes.labels.boxes)
