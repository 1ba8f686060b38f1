import torch

from noisekit.errors import StoppedError
from noisekit.train.recipes import RecipeOptions, flatten
from noisekit.train.samples import Samples

CPU = torch.device("cpu")


def recipe_of(name, images=6, classes=3, **options):
    return flatten(RecipeOptions(name=name, **options), classes=classes, masks=True, images=images)


def first_batch(split, recipe):
    return next(Samples(split, recipe.train_pipeline, recipe.masks).batches([[(0, 0), (1, 1)]], CPU))


class Supervisor:
    """Keeps checkpoints in memory, and stops the training at the `stop_at`-th report of progress."""

    def __init__(self, stop_at=None):
        self.stop_at, self.reports, self.checkpoint = stop_at, 0, None

    def progress(self, step):
        self.reports += 1
        if self.reports == self.stop_at:
            raise StoppedError

    def wants_checkpoint(self):
        return False

    def save_checkpoint(self, step, data):
        self.checkpoint = data
