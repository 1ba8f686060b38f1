from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
import safetensors.torch
import torch

from noisekit.data.annotations import ImageInfo
from noisekit.data.polygons import Polygons
from noisekit.errors import InputError, StoppedError
from noisekit.trainers import device
from noisekit.trainers.contract import Task
from noisekit.trainers.mmdet.samples import Samples, batch_order
from noisekit.trainers.mmdet.training import DetectorTraining
from tests.support.training import KeptInMemory, first_batch, recipe_of, run_training

on_the_cpu = pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's kernels do not repeat bit for bit")


def test_an_epoch_holds_each_image_once_and_any_step_can_be_the_first():
    images = tuple(ImageInfo("", *((4, 3) if number % 3 else (3, 4))) for number in range(11))
    batches = list(islice(batch_order(images, 2, seed=5, start=0), 18))
    for epoch in (batches[:6], batches[6:12]):
        assert sorted(image for batch in epoch for image, _ in batch) == list(range(11))
    assert batches[:6] != batches[6:12] and batches[:6] != list(islice(batch_order(images, 2, 6, 0), 6))
    assert list(islice(batch_order(images, 2, seed=5, start=8), 10)) == batches[8:]


def test_a_sample_keeps_its_box_and_mask_together_through_a_flip(shapes):
    samples = Samples(shapes, recipe_of("tiny", image_size=128).train_pipeline, "polygons")
    flips = set()
    for seed in range(6):
        sample = samples[0, seed]["data_samples"]
        left, top, width, height = shapes.labels.boxes[0] / 2
        left = 128 - left - width if sample.flip else left
        ring = sample.gt_instances.masks.masks[0][0].reshape(-1, 2)
        expected = pytest.approx([left, top, left + width, top + height], abs=0.01)
        assert sample.gt_instances.bboxes.tensor[0].tolist() == expected == [*ring.min(axis=0), *ring.max(axis=0)]
        flips.add(sample.flip)
    assert flips == {True, False}


@on_the_cpu
@pytest.mark.slow
def test_resuming_mid_epoch_and_mid_scoring_changes_nothing(shapes):
    recipe = recipe_of("tiny", image_size=64, batch_size=2, epochs=2, score_epoch=1).model_copy(
        update={"score_every": 3}
    )
    task = Task(3, "fp32", shapes, val=shapes)
    whole = run_training(DetectorTraining(recipe, task))
    weights = whole.model
    scored = [(row["step"], row["split"]) for row in whole.history.scores]
    assert scored == [(3, "train"), (3, "val"), (6, "train"), (6, "val")]

    checkpoints = KeptInMemory()
    for stop_at in (3, 5, 15):  # in epoch 1, while it is scored, and in epoch 2
        with pytest.raises(StoppedError):
            run_training(DetectorTraining(recipe, task), checkpoints, stop_at)
    last = run_training(DetectorTraining(recipe, task), checkpoints)
    assert (last.resumed_from, last.model) == (5, weights)
    assert replace(last.history, seconds=0) == replace(whole.history, seconds=0)
    saved = safetensors.torch.load(checkpoints.data)
    name = "rpn_head.rpn_cls.bias"
    assert torch.equal(safetensors.torch.load(weights)[name], saved[f"kept/{name}"])
    assert not torch.equal(saved[f"model/{name}"], saved[f"kept/{name}"])


@pytest.mark.parametrize("lacking", ["masks", "objects"])
def test_images_without_masks_or_objects_teach_no_masks(shapes, lacking):
    labels = shapes.labels
    bare = replace(labels, polygons=Polygons.from_lists([[]] * len(labels)))
    split = replace(shapes, labels=bare if lacking == "masks" else labels.take(np.zeros(len(labels), bool)))
    training = DetectorTraining(recipe_of("tiny", image_size=64), Task(0, "fp32", split))
    training.learn_from(first_batch(training))
    training.finish(pause=None)  # a GPU's losses are read late
    (losses,) = training.history.losses
    assert losses["loss_mask"] == 0 < losses["loss_cls"]


def test_bf16_is_chosen_only_where_it_is_native(monkeypatch):
    monkeypatch.setattr(device, "gpu_count", lambda: 0)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    assert device.native_precision() == "bf16"
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_f": True})
    assert device.native_precision() == "fp32"
    with pytest.raises(InputError, match="asks for bf16"):
        device.prepare("bf16", None)
