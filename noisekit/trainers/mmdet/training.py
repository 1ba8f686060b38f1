"""A detector's training steps, and its scores along the way."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import safetensors.torch
from mmengine import MessageHub
from mmengine.optim import build_optim_wrapper

from noisekit import evaluate
from noisekit.data.image_files import Split
from noisekit.errors import DivergedError
from noisekit.trainers import checkpoint
from noisekit.trainers.contract import Task
from noisekit.trainers.device import current_device
from noisekit.trainers.loop import Pause, Training
from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.configs import from_json
from noisekit.trainers.mmdet.model import build_model, load_backbone
from noisekit.trainers.mmdet.predict import predict
from noisekit.trainers.mmdet.samples import Samples, batch_order
from noisekit.trainers.mmdet.schedule import Schedule
from noisekit.trainers.seeds import reseed, seed_for

TRAIN_IMAGES_SCORED = 2000  # for the curve on training labels; scoring them all would add a third to an epoch


class DetectorTraining(Training):
    def __init__(self, recipe: Recipe, task: Task) -> None:
        self.recipe = recipe
        self.task = task
        reseed(seed_for(task.seed, "weights"))
        self.model = build_model(recipe.model, task.precision, current_device())
        self.model.train()  # this is also what freezes the backbone's early stages and norms
        if task.starting_weights:
            load_backbone(self.model, task.starting_weights)
        self.optim_wrapper = build_optim_wrapper(self.model, {"type": "OptimWrapper"} | from_json(recipe.optim_wrapper))
        self.schedule = Schedule(recipe, self.optim_wrapper)
        super().__init__(self.model, self.optim_wrapper.optimizer, recipe.steps)

    def restore(self, data: bytes) -> None:
        super().restore(data)
        self.schedule.advance_to(self.history.step)

    @cached_property
    def _batches(self) -> Iterator[Any]:
        """Those that are left when the first one is asked for."""
        first_step = self.history.step
        order = batch_order(self.task.train.labels.images, self.recipe.batch_size, self.task.seed, first_step)
        samples = Samples(self.task.train, self.recipe.train_pipeline, self.recipe.masks)
        return samples.batches(islice(order, self.steps - first_step), current_device())

    def step(self) -> None:
        self.learn_from(next(self._batches))

    def learn_from(self, batch: Any) -> None:
        history = self.history
        reseed(seed_for(self.task.seed, "step", history.step))
        epoch = history.step // self.recipe.schedule_epoch
        MessageHub.get_current_instance().update_info_dict({"iter": history.step, "epoch": epoch})  # some models ask
        if not self.model.training:
            self.model.train()

        inputs = self.model.data_preprocessor(batch, training=True)
        loss, parts = self.model.parse_losses(self.model(**inputs, mode="loss"))
        losses = {name: value.item() for name, value in parts.items() if "loss" in name}
        if not math.isfinite(losses["loss"]):
            raise DivergedError(
                f"Training diverged: the loss at step {history.step + 1} is {losses['loss']}. "
                "Lower recipe.learning_rate."
            )
        self.optim_wrapper.update_params(loss)

        history.record(losses, self.steps)
        self.schedule.advance_to(history.step)
        if history.step == self.recipe.kept_step:
            self.kept = checkpoint.copy_weights(self.model)

    def between_steps(self, pause: Pause) -> None:
        """Score against the noised train and validation labels, which is all that a trainer could see."""
        if not self._is_score_due():
            return
        splits = {}
        if self.recipe.score_every:
            splits["train"] = self._some_training_images()
        if self.task.val:
            splits["val"] = self.task.val
        # All at once, so that a training which is stopped halfway scores both again.
        self.history.scores += [self._score(name, split, pause) for name, split in splits.items()]

    def finish(self, pause: Pause) -> bytes:
        if not all(value.isfinite().all() for value in self.kept.values()):
            raise DivergedError(f"Training diverged: the weights after step {self.recipe.kept_step} are not finite.")
        return safetensors.torch.save(self.kept)

    def _is_score_due(self) -> bool:
        step = self.history.step
        every = self.recipe.score_every
        if step == 0 or any(row["step"] == step for row in self.history.scores):
            return False
        return step == self.steps or (every is not None and step % every == 0)

    def _score(self, name: str, split: Split, pause: Pause) -> dict[str, Any]:
        detections = predict(self.model, self.recipe, split, lambda done: pause())
        scores = evaluate.score(split.labels, detections)
        row: dict[str, Any] = {"step": self.history.step, "split": name}
        for kind in evaluate.KINDS:
            kind_scores = scores[kind]
            is_learnt = kind == "box" or self.recipe.masks is not None  # every other kind is scored on masks
            row[kind] = kind_scores["AP"] if kind_scores and is_learnt else None
        return row

    def _some_training_images(self) -> Split:
        """No more than there are validation images."""
        train = self.task.train
        most = min(TRAIN_IMAGES_SCORED, len((self.task.val or train).images))
        stride = math.ceil(len(train.images) / most)
        return train.with_images(np.arange(len(train.images)) % stride == 0)
