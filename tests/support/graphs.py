"""Recorded steps beside plain ones, on a real GPU or the mock one."""

import torch

from noisekit.trainers.mmdet.samples import Samples
from noisekit.trainers.seeds import reseed

# Shapes come back in another order than they were recorded in, and a later one needs more memory than the first.
SIZES = [(64, 64), (64, 64), (128, 96), (128, 96), (64, 96), (64, 64), (64, 96), (128, 96), (64, 64)]


def batch_of(training, size, seed):
    pipeline = [{"type": "Resize", "scale": {"$tuple": list(size)}}, *training.recipe.train_pipeline[1:]]
    samples = Samples(training.task.train, pipeline, training.recipe.masks)
    return training.forward.collate([samples[image, seed] for image in range(2)])


def gradients_of(training, batch):
    reseed(0)
    training.optim_wrapper.zero_grad()
    torch.stack(list(training.forward.losses(batch).values())).sum().backward()
    return {name: value.grad.clone() for name, value in training.model.named_parameters() if value.grad is not None}


def worst_gap(training):
    """Between any gradient of a recorded step and that of a plain one, as a share of it, while the weights change."""
    step, gaps = training.forward, []
    for number, size in enumerate(SIZES):
        batch = batch_of(training, size, number)
        graphed, step.graphed = step.graphed, None
        plain = gradients_of(training, batch)
        step.graphed = graphed
        recorded = gradients_of(training, batch)
        assert recorded.keys() == plain.keys()
        gaps += [((recorded[name] - plain[name]).norm() / (plain[name].norm() + 1e-12)).item() for name in plain]
        training.optim_wrapper.step()
    assert len(step.graphed.recordings) == len(set(SIZES))
    return max(gaps)
