"""A detector's training steps, and its scores along the way."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import safetensors.torch
import torch
from mmengine import MessageHub
from torch import Tensor

from noisekit import evaluate
from noisekit.data.image_files import Split
from noisekit.errors import DivergedError
from noisekit.trainers import checkpoint
from noisekit.trainers.contract import Task
from noisekit.trainers.device import current_device
from noisekit.trainers.loop import Pause, Training
from noisekit.trainers.memory import with_room
from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.model import build_model, load_backbone
from noisekit.trainers.mmdet.optimizer import build_optimizer
from noisekit.trainers.mmdet.predict import predict
from noisekit.trainers.mmdet.samples import Samples, batch_order
from noisekit.trainers.mmdet.schedule import Schedule
from noisekit.trainers.mmdet.steps import StockStep, step_for
from noisekit.trainers.seeds import reseed, seed_for

# For a point on the curves of AP by epoch, which only show how training goes.
MOST_IMAGES_SCORED = {"train": 300, "val": 600}
STEPS_UNREAD = 16  # on a GPU, where reading a loss is a wait


class DetectorTraining(Training):
    def __init__(self, recipe: Recipe, task: Task) -> None:
        self.recipe = recipe
        self.task = task
        reseed(seed_for(task.seed, "weights"))
        self.model = build_model(recipe.model, task.precision, current_device())
        self.model.train()  # this is also what freezes the backbone's early stages and norms
        if task.starting_weights:
            load_backbone(self.model, task.starting_weights)
        self.forward = step_for(self.model, recipe)
        is_stock = isinstance(self.forward, StockStep)
        self.optim_wrapper = build_optimizer(self.model, recipe.optim_wrapper, fused=not is_stock)
        self.schedule = Schedule(recipe, self.optim_wrapper)
        super().__init__(self.model, self.optim_wrapper.optimizer, recipe.steps)
        self.unread: dict[int, dict[str, Tensor]] = {}  # the losses that `history` lacks, by step
        # A stock step waits anyway, and may fail in other ways once its weights are not finite.
        self.most_unread = 1 if is_stock or current_device().type == "cpu" else STEPS_UNREAD

    def to_checkpoint(self) -> bytes:
        self._read_losses()
        return super().to_checkpoint()

    def restore(self, data: bytes) -> None:
        super().restore(data)
        self.schedule.advance_to(self.history.step)

    @cached_property
    def _batches(self) -> Iterator[Any]:
        """Those that are left when the first one is asked for."""
        first_step = self.history.step
        order = batch_order(self.task.train.labels.images, self.recipe.batch_size, self.task.seed, first_step)
        samples = Samples(self.task.train, self.recipe.train_pipeline, self.recipe.masks)
        return samples.batches(islice(order, self.steps - first_step), self.forward.collate, current_device())

    def step(self) -> None:
        self.learn_from(next(self._batches))

    def learn_from(self, batch: Any) -> None:
        history = self.history
        epoch = history.step // self.recipe.schedule_epoch
        MessageHub.get_current_instance().update_info_dict({"iter": history.step, "epoch": epoch})  # some models ask
        if not self.model.training:
            self.model.train()
        losses = with_room(lambda: self._backward(batch))
        self.optim_wrapper.step()
        self.optim_wrapper.zero_grad()

        history.step += 1
        self.unread[history.step] = losses
        if len(self.unread) >= self.most_unread:
            self._read_losses()
        self.schedule.advance_to(history.step)
        if history.step == self.recipe.kept_step:
            self.kept = checkpoint.copy_weights(self.model)

    def _backward(self, batch: Any) -> dict[str, Tensor]:
        reseed(seed_for(self.task.seed, "step", self.history.step))
        parts = self.forward.losses(batch)
        loss = torch.stack(list(parts.values())).sum()
        try:
            loss.backward()
        except torch.OutOfMemoryError:
            self.optim_wrapper.zero_grad()
            raise
        return {name: value.detach() for name, value in ({"loss": loss} | parts).items()}

    def _read_losses(self) -> None:
        """In one copy. Nothing is saved or scored before this, so a training that has diverged leaves nothing."""
        if not self.unread:
            return
        tensors = [value for losses in self.unread.values() for value in losses.values()]
        values = iter(torch.stack(tensors).tolist())
        for step, names in self.unread.items():
            losses = {name: next(values) for name in names}
            if not math.isfinite(losses["loss"]):
                raise DivergedError(
                    f"Training diverged: the loss at step {step} is {losses['loss']}. Lower recipe.learning_rate."
                )
            self.history.record(step, losses, self.steps)
        self.unread.clear()

    def between_steps(self, pause: Pause) -> None:
        """Score against the noised train and validation labels, which is all that a trainer could see."""
        if not self._is_score_due():
            return
        self._read_losses()
        # All at once, so that a training which is stopped halfway scores both again.
        self.history.scores += [self._score(name, split, pause) for name, split in self.scored_splits().items()]

    def scored_splits(self) -> dict[str, Split]:
        train = self.task.train
        val = self.task.val
        splits = {}
        if self.recipe.score_every:
            splits["train"] = train.thinned(min(MOST_IMAGES_SCORED["train"], len((val or train).images)))
        if val:
            splits["val"] = val.thinned(MOST_IMAGES_SCORED["val"])
        return splits

    def finish(self, pause: Pause) -> bytes:
        self._read_losses()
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
