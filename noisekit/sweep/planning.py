"""Working out a sweep's plan for a dataset. Nothing here writes to the store."""

from dataclasses import replace

import msgspec
import numpy as np

from noisekit import identity
from noisekit.data import subsets
from noisekit.data.annotations import Annotations
from noisekit.data.polygons import Bools
from noisekit.datasets.dataset import Dataset, StoredSplit
from noisekit.errors import InputError
from noisekit.evaluate.caps import COCO_CAP, detection_cap
from noisekit.refine import registry as refiners
from noisekit.refine.eligible import refinable, too_few
from noisekit.refine.registry import RefineSection
from noisekit.storage.keys import slug
from noisekit.sweep.plan import Plan, Refining, Run, current_versions
from noisekit.sweep.schema import Arm, Sweep
from noisekit.trainers import Precision, backbones
from noisekit.trainers.contract import DataShape


def data_shape(dataset: Dataset) -> DataShape:
    manifest = dataset.manifest
    most_objects = {split: dataset.most_objects(split) for split in manifest.splits}
    return DataShape(
        classes=len(manifest.classes),
        masks=manifest.masks,
        images=len(manifest.splits["train"].members),
        has_val="val" in manifest.splits,
        most_to_learn=most_objects["train"],
        most_to_find=max(most_objects.values()),
    )


def make_plan(sweep: Sweep, dataset: Dataset, precision: Precision, trainer_version: int | None = None) -> Plan:
    """An earlier `trainer_version` gives the plan that a release with that trainer made."""
    shape = data_shape(dataset)
    trainer = sweep.recipe.for_data(shape)
    noise = sweep.noise.at(0)
    try:
        noise.require_suitable(classes=shape.classes, masks=trainer.outline.learns_masks)
    except InputError as error:
        raise InputError(f"noise: {error}") from None
    refining = _refining(sweep.refine, noise.name, dataset, precision) if sweep.refine else None

    splits = dataset.manifest.splits
    # Room for more detections changes no weight, so it names the predictions and not the run.
    recipe = sweep.recipe.for_data(replace(shape, most_to_find=0)).stored
    raised_recipe = trainer.stored if trainer.stored != recipe else None
    cap = detection_cap(dataset.labels("test").labels)
    raised_cap = cap if cap != COCO_CAP else None
    versions = current_versions(trainer, noise, refining)
    versions["trainer"] = trainer_version or trainer.version
    training_data = identity.training_data({name: split.digest for name, split in splits.items()})
    weights_name = trainer.outline.starting_weights
    weights_hash = backbones.content_hash(weights_name) if weights_name else None

    def run(level: float, seed: int, arm: Arm) -> Run:
        run_digest = identity.run(
            data=training_data,
            recipe=recipe,
            starting_weights=weights_hash,
            precision=precision,
            trainer_version=versions["trainer"],
            noise=noise.at(level),
            seed=seed,
            trusted=refining.trusted if refining else None,
            refiner=(refining.job.digest, refining.weigh) if refining and arm == "refined" else None,
        )
        return Run(run_digest, noise.name, level, seed, arm)

    plan = Plan(
        name=sweep.name,
        noise=noise.name,
        dataset=dataset.digest,
        recipe_name=sweep.recipe.name,
        detector=sweep.recipe.detector,
        recipe_notes=sweep.recipe.notes(shape),
        trainer_name=trainer.name,
        flat_recipe=trainer.stored,
        paper=sweep.paper,
        backbone_sha256=weights_hash,
        precision=precision,
        versions=versions,
        training_data=training_data,
        test_pixels=identity.predictions(splits["test"].pixels_digest, raised_recipe),
        test_labels=identity.scores(splits["test"].digest, versions["evaluator"], raised_cap, raised_recipe),
        runs=[run(level, seed, arm) for arm in sweep.arms for seed in sweep.seeds for level in sweep.trained_levels],
        noise_options=sweep.noise.options,
        forecast_levels=[level for level in sweep.levels if level not in sweep.trained_levels],
        keep=sweep.keep,
        refining=refining,
        detection_cap=cap,
    )
    return msgspec.structs.replace(plan, folder=f"sweeps/{slug(sweep.name)}/{identity.plan(plan)}")


def _trusted_images(section: RefineSection, stored: StoredSplit, labels: Annotations) -> Bools:
    """Images are drawn by their content, so that no other image's label changes the refiner."""
    ranks = subsets.ranks([["trusted", member.sha256] for member in stored.members], section.seed)
    if section.trusted_boxes:
        boxes_by_rank = np.bincount(ranks[labels.image[refinable(labels)]])
        return ranks < np.searchsorted(boxes_by_rank.cumsum(), section.trusted_boxes, "right")
    return ranks < round((section.trusted or refiners.TRUSTED) * (ranks.max() + 1))


def _refining(section: RefineSection, noise: str, dataset: Dataset, precision: Precision) -> Refining:
    stored = dataset.manifest.splits["train"]
    labels = dataset.labels("train").labels
    is_trusted = _trusted_images(section, stored, labels)
    trusted = labels.with_images(is_trusted)
    if reason := too_few(trusted):
        raise InputError(f"refine: {reason} Raise `trusted` or `trusted_boxes`.")
    boxes = int(refinable(trusted).sum())
    if boxes == refinable(labels).sum():
        raise InputError("refine: every box is trusted, so none is left to refine. Lower `trusted` or `trusted_boxes`.")

    images = np.flatnonzero(is_trusted).tolist()
    trainer = refiners.trainer_for(section, images=len(images), boxes=boxes)
    turned = set(stored.turned)
    job_digest = identity.refiner(
        images=[(stored.members[image].sha256, image in turned) for image in images],
        labels_hash=trusted.without_masks().content_hash(),
        starting_weights=backbones.content_hash(trainer.starting_weights),
        recipe=trainer.stored,
        precision=precision,
        version=trainer.version,
    )
    job = Run(job_digest, noise, 0.0, section.seed, "refiner")
    return Refining(job, trainer.stored, images, boxes, section.weigh)
