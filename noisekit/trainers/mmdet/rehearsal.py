"""Timing a little of all that a detector's training does."""

import time
from dataclasses import replace

import numpy as np
import safetensors.torch

from noisekit import evaluate
from noisekit.data.image_files import Split
from noisekit.trainers import checkpoint, pacing
from noisekit.trainers.contract import Pace, Task
from noisekit.trainers.device import gpu_count
from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.predict import load_model, predict
from noisekit.trainers.mmdet.samples import Samples, Ticket
from noisekit.trainers.mmdet.training import DetectorTraining

CROWD = 128  # objects in an image fill a Mask R-CNN's mask head, as a trained model's proposals may


def rehearse(recipe: Recipe, task: Task, test: Split) -> Pace:
    began_at = time.perf_counter()
    training = DetectorTraining(recipe, task)
    pace = pacing.pace_of(training, began_at)
    if gpu_count():
        _learn_from_crowds(training)

    started = time.perf_counter()
    model = load_model(recipe, task.precision, safetensors.torch.save(checkpoint.copy_weights(training.model)))
    loading_seconds = time.perf_counter() - started
    for _ in range(2 if gpu_count() else 1):  # a GPU is slow the first time that it meets a shape
        started = time.perf_counter()
        detections = predict(model, recipe, test, lambda done: None)
    image_seconds = (time.perf_counter() - started) / len(test.images)

    started = time.perf_counter()
    evaluate.score(test.labels, detections)
    scored_seconds = image_seconds + (time.perf_counter() - started) / len(test.images)
    points = -(-recipe.steps // (recipe.score_every or recipe.steps))
    scored_images = points * sum(len(split.images) for split in training.scored_splits().values())
    other_seconds = loading_seconds + scored_images * scored_seconds
    return replace(pace, other_seconds=other_seconds, item_seconds=image_seconds)


def _learn_from_crowds(training: DetectorTraining) -> None:
    """A step that needs as much memory as any will: on the images with the most objects, which are repeated."""
    recipe = training.recipe
    labels = training.task.train.labels
    images = np.argsort(-np.bincount(labels.image))[: recipe.batch_size].tolist()
    rows = [np.flatnonzero(labels.image == image) for image in images]
    repeated = np.concatenate([np.resize(own, max(CROWD, len(own))) for own in rows if len(own)])
    samples = Samples(replace(training.task.train, labels=labels.take(repeated)), recipe.train_pipeline, recipe.masks)
    training.learn_from(training.forward.collate([samples[Ticket(image, seed=0)] for image in images]))
