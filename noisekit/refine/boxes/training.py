"""Training a refiner on clean boxes, jittered afresh at each step. On a CPU, it resumes bit for bit."""

import math
import time
from dataclasses import replace
from functools import lru_cache

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from noisekit.data import subsets
from noisekit.data.annotations import Annotations, corners
from noisekit.data.image_files import Split
from noisekit.data.polygons import Bools, Ints
from noisekit.errors import DivergedError
from noisekit.noise import Draws, add_noise
from noisekit.noise.relative import Relative
from noisekit.refine.boxes import weighing
from noisekit.refine.boxes.edge_net import TRAINING_NOISE
from noisekit.refine.boxes.network import Network, Scene, moved, sides
from noisekit.refine.boxes.recipes import RefinerRecipe
from noisekit.refine.boxes.refiner import BoxRefiner, build_network
from noisekit.refine.boxes.scenes import batch_of, edge_limits, scene_rows, scenes_of
from noisekit.refine.eligible import on_border, refinable
from noisekit.trainers import Precision, pacing
from noisekit.trainers.contract import Pace
from noisekit.trainers.loop import Pause, Training
from noisekit.trainers.memory import with_room
from noisekit.trainers.seeds import reseed, seed_for

HELD_OUT = 0.12  # of the trusted boxes, by whole images, to measure the network's own error
MOST_HELD_OUT = 1000
CALIBRATION_BOXES = 1000  # at least, by noising the held-out ones several times
MOST_CALIBRATION_REPEATS = 8
CALIBRATION_NOISE = Relative(0.3)
CACHED_SCENES = 4000  # about 1 GB for `tiny`, and 4 GB for `paper`
TIMED_BOXES = 128  # for an estimate
WEIGHT_DECAY = 0.05
WARM_UP_PARTS = 20  # the learning rate rises over the first of this many equal parts of a training


class RefinerTraining(Training):
    network: Network

    def __init__(self, recipe: RefinerRecipe, trusted: Split, precision: Precision, starting_weights: bytes) -> None:
        self.recipe = recipe
        reseed(seed_for(recipe.seed, "refiner"))
        network = build_network(recipe, precision)
        network.load_backbone(safetensors.torch.load(starting_weights))
        groups = network.parameter_groups(recipe.learning_rate)
        self.peak_rates = [group["lr"] for group in groups]
        super().__init__(network, torch.optim.AdamW(groups, weight_decay=WEIGHT_DECAY, fused=True), recipe.steps)

        trusted = replace(trusted, labels=trusted.labels.take(refinable(trusted.labels)))
        is_held_out = _held_out(trusted, recipe.seed)
        self.held_out = trusted.with_images(is_held_out)
        self.learnt = trusted.with_images(~is_held_out)
        self.rows_by_scene = scene_rows(network, self.learnt.labels, np.arange(len(self.learnt.labels)))
        self.scene = lru_cache(CACHED_SCENES)(self._read_scene)

    def step(self) -> None:
        step = self.history.step
        self.network.train()
        loss = with_room(lambda: self._backward(step))
        if not math.isfinite(loss):
            raise DivergedError(
                f"The refiner diverged: its loss at step {step + 1} is {loss}. Lower its learning rate."
            )
        self._set_learning_rates(step)
        self.optimizer.step()
        self.history.step += 1
        self.history.record(self.history.step, {"loss": loss}, self.steps)

    def _backward(self, step: int) -> float:
        reseed(seed_for(self.recipe.seed, "refiner", step))
        self.optimizer.zero_grad()
        loss = self._loss(self._scenes(step))
        loss.backward()
        return loss.item()

    def finish(self, pause: Pause) -> bytes:
        return BoxRefiner(self.recipe, self.network, self._calibration(pause)).encode()

    def rehearse(self, began_at: float) -> Pace:
        pace = pacing.pace_of(self, began_at)
        sample = replace(self.learnt, labels=self.learnt.labels.take(np.arange(len(self.learnt.labels))[:TIMED_BOXES]))
        started = time.perf_counter()
        BoxRefiner(self.recipe, self.network, weighing.Calibration()).refine(sample)
        box_seconds = (time.perf_counter() - started) / len(sample.labels)
        calibrated_boxes = len(self.held_out.labels) * (self._calibration_repeats + 1)
        return replace(pace, other_seconds=calibrated_boxes * box_seconds, item_seconds=box_seconds)

    @property
    def _calibration_repeats(self) -> int:
        return min(MOST_CALIBRATION_REPEATS, math.ceil(CALIBRATION_BOXES / len(self.held_out.labels)))

    def _read_scene(self, index: int) -> Scene:
        return next(scenes_of(self.network, self.learnt, [self.rows_by_scene[index]]))

    def _scenes(self, step: int) -> list[Scene]:
        """A step's share of the shuffled epochs, half of it mirrored."""
        count = len(self.rows_by_scene)
        batch_size = self.recipe.batch_size
        epochs, places = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), count)
        orders = {
            epoch: np.random.RandomState(seed_for(self.recipe.seed, "order", epoch)).permutation(count)
            for epoch in set(epochs.tolist())
        }
        scenes = [self.scene(int(orders[int(epoch)][place])) for epoch, place in zip(epochs, places, strict=True)]
        return [scene.mirrored() if np.random.rand() < 0.5 else scene for scene in scenes]

    def _loss(self, scenes: list[Scene]) -> Tensor:
        """How badly the network leads jittered boxes back, as a mean over its passes."""
        network = self.network
        owners, truth = batch_of(network, scenes)
        limits = truth.new_tensor([edge_limits(scene.image) for scene in scenes])
        boxes = _jittered(truth, limits[owners])
        encoded = network.encode([scene.image for scene in scenes])
        passes = self.recipe.passes if network.learns_passes else 1
        losses = []
        for _ in range(passes):
            look = network.look(encoded, owners, boxes)
            true_offsets = (truth - boxes) / sides(boxes)
            losses.append(network.loss(look, true_offsets))
            boxes = moved(boxes, look.offsets.detach())
        return torch.stack(losses).mean()

    def _set_learning_rates(self, step: int) -> None:
        """A linear warm-up, on a cosine."""
        warm_up = min(1, WARM_UP_PARTS * (step + 1) / self.steps)
        share = warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2
        for group, peak_rate in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = share * peak_rate

    def _calibration(self, pause: Pause) -> weighing.Calibration:
        """From the held-out boxes: first noised, and then as they are."""
        uncalibrated = BoxRefiner(self.recipe, self.network, weighing.Calibration())

        def logits_for(labels: Annotations, rows: Ints) -> NDArray[np.float16]:
            split = replace(self.held_out, labels=labels)
            return uncalibrated.examine(split, rows, lambda done: pause()).logits

        clean = self.held_out.labels
        true_edges = corners(clean.boxes).clip(0, np.tile(clean.sizes, 2))
        logits = []
        true_offsets = []
        for repeat in range(self._calibration_repeats):
            noisy = add_noise(CALIBRATION_NOISE, clean, Draws(self.recipe.seed, f"calibration {repeat}"))
            rows = np.flatnonzero(refinable(noisy))
            logits.append(logits_for(noisy, rows))
            errors = (true_edges - corners(noisy.boxes))[rows]
            true_offsets.append(errors / np.tile(noisy.boxes[rows, 2:], 2))
        calibration = weighing.calibrate(np.vstack(logits), np.vstack(true_offsets))
        clean_logits = logits_for(clean, np.arange(len(clean)))
        return weighing.with_favour(calibration, clean_logits, on_border(clean))


def _held_out(trusted: Split, seed: int) -> Bools:
    """(images,) random images that hold enough boxes, leaving at least one to learn from."""
    labels = trusted.labels
    images = len(labels.images)
    box_counts = np.bincount(labels.image, minlength=images)
    shuffled = np.argsort(subsets.ranks(range(images), seed))
    candidates = shuffled[box_counts[shuffled] > 0]
    wanted_boxes = min(HELD_OUT * len(labels), MOST_HELD_OUT)
    enough = int(np.searchsorted(box_counts[candidates].cumsum(), wanted_boxes)) + 1
    chosen = candidates[: min(enough, len(candidates) - 1)]
    return np.isin(np.arange(images), chosen)


def _jittered(boxes: Tensor, limits: Tensor) -> Tensor:
    """`relative` noise, a little stronger than any that the refiner is meant for."""
    offsets = torch.empty(boxes.shape).uniform_(TRAINING_NOISE.low, TRAINING_NOISE.high).to(boxes)
    return (boxes + offsets * sides(boxes)).clamp(torch.zeros_like(limits), limits)
