from itertools import count

import torch

from noisekit.stopping import Stop
from noisekit.trainers import loop
from noisekit.trainers.contract import Control
from noisekit.trainers.mmdet.options import RecipeOptions, flatten
from noisekit.trainers.mmdet.samples import Samples
from tests.support.progress import OnUpdate

CPU = torch.device("cpu")


def recipe_of(name, images=6, classes=3, **options):
    return flatten(RecipeOptions(name=name, **options), classes=classes, masks=True, images=images)


def first_batch(split, recipe):
    return next(Samples(split, recipe.train_pipeline, recipe.masks).batches([[(0, 0), (1, 1)]], CPU))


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
