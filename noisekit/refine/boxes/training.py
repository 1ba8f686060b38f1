"""Training a refiner on clean boxes, jittered afresh at each step. On a CPU, it resumes bit for bit."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from noisekit.data import subsets
from noisekit.data.annotations import Annotations, corners
from noisekit.data.image_files import Split
from noisekit.data.polygons import Ints
from noisekit.errors import DivergedError
from noisekit.noise import Draws, add_noise
from noisekit.noise.relative import Relative
from noisekit.refine.boxes import weighing
from noisekit.refine.boxes.edge_net import TRAINING_NOISE
from noisekit.refine.boxes.network import Network, Scene, moved, sides
from noisekit.refine.boxes.recipes import RefinerRecipe
from noisekit.refine.boxes.refiner import BoxRefiner, batch_of, build_network, scene_rows, scenes_of
from noisekit.refine.eligible import on_border, refinable
from noisekit.trainers import Precision
from noisekit.trainers.loop import Pause, Training
from noisekit.trainers.seeds import reseed, seed_for

HELD_OUT = 0.12  # of the trusted boxes, by whole images, to measure the network's own error
MOST_HELD_OUT = 1000
CALIBRATION_BOXES = 1000  # at least, by noising the held-out ones several times
CACHED_SCENES = 4000  # about 1 GB for `tiny`, and 4 GB for `paper`
WEIGHT_DECAY = 0.05


class RefinerTraining(Training):
    network: Network

    def __init__(self, recipe: RefinerRecipe, trusted: Split, precision: Precision, starting_weights: bytes) -> None:
        self.recipe = recipe
        reseed(seed_for(recipe.seed, "refiner"))
        network = build_network(recipe, precision)
        network.load_backbone(safetensors.torch.load(starting_weights))
        groups = network.parameter_groups(recipe.learning_rate)
        self.rates = [group["lr"] for group in groups]
        super().__init__(network, torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True), recipe.steps)

        trusted = replace(trusted, labels=trusted.labels.take(refinable(trusted.labels)))
        held = _held_out(trusted, recipe.seed)
        self.held_out, learnt = trusted.with_images(held), trusted.with_images(~held)
        self.groups = scene_rows(self.network, learnt.labels, np.arange(len(learnt.labels)))
        self.scene = lru_cache(CACHED_SCENES)(lambda index: next(scenes_of(self.network, learnt, [self.groups[index]])))

    def finish(self, pause: Pause) -> bytes:
        return self._calibrated(pause).encode()

    def _scenes(self, step: int) -> list[Scene]:
        """A step's share of the shuffled epochs, half of it mirrored."""
        count, size = len(self.groups), self.recipe.batch_size
        epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), count)
        orders = {
            epoch: np.random.RandomState(seed_for(self.recipe.seed, "order", epoch)).permutation(count)
            for epoch in set(epochs.tolist())
        }
        scenes = [self.scene(int(orders[epoch][place])) for epoch, place in zip(epochs, places, strict=True)]
        return [scene.mirrored() if np.random.rand() < 0.5 else scene for scene in scenes]

    def step(self) -> None:
        network, recipe, step = self.network.train(), self.recipe, self.history.step
        reseed(seed_for(recipe.seed, "refiner", step))
        scenes = self._scenes(step)
        owners, truth = batch_of(network, scenes)
        boxes = _jittered(truth, truth.new_tensor([scene.image.size * 2 for scene in scenes])[owners])
        encoded, losses = network.encode([scene.image for scene in scenes]), []
        for _ in range(recipe.passes if network.learns_passes else 1):
            look = network.look(encoded, owners, boxes)
            losses.append(network.loss(look, (truth - boxes) / sides(boxes)))
            boxes = moved(boxes, look.offsets.detach())
        if not (loss := torch.stack(losses).mean()).isfinite():
            raise DivergedError(
                f"The refiner diverged: its loss at step {step + 1} is {loss}. Lower its learning rate."
            )
        share = min(1, 20 * (step + 1) / recipe.steps) * (1 + math.cos(math.pi * step / recipe.steps)) / 2
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = share * rate
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.history.record({"loss": loss.item()}, recipe.steps)

    def _calibrated(self, pause: Pause) -> BoxRefiner:
        refiner, clean = BoxRefiner(self.recipe, self.network, weighing.Calibration()), self.held_out.labels

        def evidence(labels: Annotations, rows: Ints) -> np.ndarray:
            split = replace(self.held_out, labels=labels)
            return refiner.examine(split, rows, lambda done: pause())[1]

        logits, offsets, truth = [], [], corners(clean.boxes).clip(0, np.tile(clean.sizes, 2))
        for repeat in range(min(8, math.ceil(CALIBRATION_BOXES / len(clean)))):
            noisy = add_noise(Relative(0.3), clean, Draws(self.recipe.seed, f"calibration {repeat}"))
            logits.append(evidence(noisy, rows := np.flatnonzero(refinable(noisy))))
            offsets.append((truth - corners(noisy.boxes))[rows] / np.tile(noisy.boxes[rows, 2:], 2))
        found = weighing.calibrate(np.vstack(logits), np.vstack(offsets))
        found = weighing.with_favour(found, evidence(clean, np.arange(len(clean))), on_border(clean))
        return replace(refiner, calibration=found)


def _held_out(trusted: Split, seed: int) -> np.ndarray:
    labels = trusted.labels
    boxes = np.bincount(labels.image, minlength=len(labels.images))
    order = [image for image in np.argsort(subsets.ranks(range(len(boxes)), seed)) if boxes[image]]
    enough = np.searchsorted(boxes[order].cumsum(), min(HELD_OUT * len(labels), MOST_HELD_OUT)) + 1
    return np.isin(np.arange(len(boxes)), order[: min(int(enough), len(order) - 1)])


def _jittered(boxes: Tensor, limits: Tensor) -> Tensor:
    """`relative` noise, a little stronger than any that the refiner is meant for."""
    shares = torch.empty(boxes.shape).uniform_(*TRAINING_NOISE).to(boxes)
    return (boxes + shares * sides(boxes)).clamp(torch.zeros_like(limits), limits)
