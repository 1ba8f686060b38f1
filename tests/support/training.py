from itertools import count

import torch

from noisekit.stopping import Stop
from noisekit.trainers import loop
from noisekit.trainers.contract import Control
from noisekit.trainers.device import current_device
from noisekit.trainers.mmdet.model import build_model, build_stock
from noisekit.trainers.mmdet.options import RecipeOptions, flatten
from noisekit.trainers.mmdet.samples import Samples
from tests.support.progress import OnUpdate

CPU = torch.device("cpu")
DEVICE = current_device()


def recipe_of(name, images=6, classes=3, **options):
    return flatten(RecipeOptions(name=name, **options), classes=classes, masks=True, images=images)


def first_batch(training):
    samples = Samples(training.task.train, training.recipe.train_pipeline, training.recipe.masks)
    return training.forward.collate([samples[0, 0], samples[1, 1]])


def twins(config):
    """The stock model and noisekit's, with the same weights."""
    stock, ours = build_stock(config).to(DEVICE), build_model(config, "fp32", DEVICE)
    for name, value in stock.state_dict().items():
        if "bn" in name and value.is_floating_point():
            value.uniform_(0.5, 0.7)  # a fresh norm is the identity, or zero, which would hide mistakes
    ours.load_state_dict(stock.state_dict())
    return stock, ours


class KeptInMemory:
    """A place for checkpoints."""

    def __init__(self):
        self.data = None

    def latest(self):
        return self.data

    def save(self, step, data, previous_step):
        self.data = data


def run_training(training, checkpoints=None, stop_at=None):
    """Stops at the `stop_at`-th report of progress."""
    stop, reports = Stop(), count(1)
    control = Control(stop=stop, progress=OnUpdate(lambda *_: next(reports) == stop_at and stop.request()))
    with stop.deferred():
        return loop.run(training, checkpoints or KeptInMemory(), control)
