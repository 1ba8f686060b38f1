"""The training loop. On a CPU, a run that resumes from a checkpoint equals an unbroken one, bit for bit."""

import math
import time
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import safetensors.torch
import torch
from mmengine import MessageHub
from mmengine.optim import build_optim_wrapper

from noisekit import evaluate
from noisekit.data.pictures import Split
from noisekit.errors import DivergedError, StoppedError
from noisekit.train import Precision, checkpoint
from noisekit.train.checkpoint import History, Supervisor, Weights
from noisekit.train.configs import from_json
from noisekit.train.device import current_device, resume_threads
from noisekit.train.model import build_model, load_backbone
from noisekit.train.predict import predict
from noisekit.train.recipes import Recipe
from noisekit.train.samples import Samples, batch_order
from noisekit.train.schedule import Schedule
from noisekit.train.seeds import reseed, seed_for

TRAIN_IMAGES_SCORED = 2000  # for the curve on training labels; scoring them all would add a third to an epoch


@dataclass(frozen=True)
class Task:
    recipe: Recipe
    seed: int
    precision: Precision
    train: Split
    val: Split | None = None
    backbone: bytes | None = None


class Training:
    """A model and its optimizer, somewhere between the first step and the last."""

    def __init__(self, task: Task, resume_from: bytes | None = None) -> None:
        self.task, self.device = task, current_device()
        reseed(seed_for(task.seed, "weights"))
        self.model = build_model(task.recipe.model, task.precision, self.device)
        self.model.train()  # this is also what freezes the backbone's early stages and norms
        if task.backbone:
            load_backbone(self.model, task.backbone)
        self.optimizer = build_optim_wrapper(
            self.model, {"type": "OptimWrapper"} | from_json(task.recipe.optim_wrapper)
        )
        self.schedule = Schedule(task.recipe, self.optimizer)
        self.kept: Weights = {}
        self.history = History(torch.get_num_threads())
        if resume_from:
            self.kept, self.history = checkpoint.restore(resume_from, self.model, self.optimizer.optimizer)
            resume_threads(self.history.threads)
            self.schedule.advance_to(self.history.step)

    def run(self, supervisor: Supervisor) -> bytes:
        """Train to the end. Returns the recipe's kept weights, which `model` then holds."""
        recipe, history = self.task.recipe, self.history
        order = batch_order(self.task.train.labels.images, recipe.batch_size, self.task.seed, history.step)
        samples = Samples(self.task.train, recipe.train_pipeline, recipe.masks)
        try:
            self._score_if_due(supervisor)
            batches = samples.batches(islice(order, recipe.steps - history.step), self.device)
            while history.step < recipe.steps:
                started = time.perf_counter()
                self.step(next(batches))
                history.seconds += time.perf_counter() - started
                supervisor.progress(history.step)
                self._score_if_due(supervisor)
                if supervisor.wants_checkpoint() and history.step < recipe.steps:
                    self._save(supervisor)
        except StoppedError:
            self._save(supervisor)
            raise
        if not all(value.isfinite().all() for value in self.kept.values()):
            raise DivergedError(f"Training diverged: the weights after step {recipe.kept_step} are not finite.")
        self.model.load_state_dict(self.kept)
        return safetensors.torch.save(self.kept)

    def step(self, batch: Any) -> None:
        history = self.history
        reseed(seed_for(self.task.seed, "step", history.step))
        epoch = history.step // self.task.recipe.schedule_epoch
        MessageHub.get_current_instance().update_info_dict({"iter": history.step, "epoch": epoch})  # some models ask
        if not self.model.training:
            self.model.train()
        loss, parts = self.model.parse_losses(self.model(**self.model.data_preprocessor(batch, True), mode="loss"))
        losses = {name: value.item() for name, value in parts.items() if "loss" in name}
        if not math.isfinite(losses["loss"]):
            raise DivergedError(
                f"Training diverged: the loss at step {history.step + 1} is {losses['loss']}. "
                "Lower recipe.learning_rate."
            )
        self.optimizer.update_params(loss)
        history.record(losses, self.task.recipe.steps)
        self.schedule.advance_to(history.step)
        if history.step == self.task.recipe.kept_step:
            self.kept = checkpoint.copy_weights(self.model)

    def _score_if_due(self, supervisor: Supervisor) -> None:
        """Score against the noised train and validation labels, which is all that a trainer could see."""
        recipe, step = self.task.recipe, self.history.step
        periodic = recipe.score_every and step and step % recipe.score_every == 0
        if not (periodic or step == recipe.steps) or any(row["step"] == step for row in self.history.scores):
            return
        splits = {"train": self._some_training_images() if recipe.score_every else None, "val": self.task.val}
        rows = []
        for name, split in splits.items():
            if split:
                detections = predict(self.model, recipe, split, lambda _: supervisor.progress(step))
                scores = evaluate.score(split.labels, detections)
                mask = scores["mask"]["AP"] if scores["mask"] and recipe.masks else None
                rows.append({"step": step, "split": name, "box": scores["box"]["AP"], "mask": mask})
        self.history.scores += rows

    def _save(self, supervisor: Supervisor) -> None:
        data = checkpoint.encode(self.model, self.optimizer.optimizer, self.kept, self.history)
        supervisor.save_checkpoint(self.history.step, data)

    def _some_training_images(self) -> Split:
        """No more than there are validation images."""
        split, val = self.task.train, self.task.val
        most = min(TRAIN_IMAGES_SCORED, len((val or split).pictures))
        keep = np.arange(len(split.pictures)) % math.ceil(len(split.pictures) / most) == 0
        return split.with_images(keep)
