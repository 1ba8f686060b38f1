"""What each digest covers. Stored work is found by these, so they decide what is done again.

Two rules keep them still while the code moves:

- A field that is listed in RELEASED is always covered. Any other is covered only while it differs from its default.
  So a new field changes no digest until someone uses it, and then it does, so nothing stale is served.
- A stored plan or dataset keeps the key that it was loaded under, and its digest is not worked out again.

tests/stored/digests.json pins the released digests.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from pydantic import BaseModel

from noisekit.files import digest

RELEASED = {  # by class name. Never add to a class's fields here: that would move every digest.
    "Manifest": "classes masks splits findings",
    "StoredSplit": "members turned pixels_digest digest file_sha256 size_counts box_size_counts",
    "Member": "sha256 shard offset length stored",
    "Plan": "name noise dataset recipe_name detector recipe_notes flat_recipe backbone_sha256 precision versions "
    "training_data test_pixels test_labels runs paper noise_options forecast_levels keep refining",
    "Run": "digest noise level seed arm",
    "Refining": "job flat_recipe trusted boxes weigh",
    "Recipe": "model backbone masks train_pipeline test_pipeline optim_wrapper param_scheduler batch_size steps "
    "kept_step score_every schedule_steps schedule_epoch",
    "RefinerRecipe": "name backbone passes batch_size learning_rate steps seed",
    "Mix": "level annotators",
    "Annotator": "noise level share",
    "Replay": "level errors",
    "Errors": "matched fates",
}
NEVER_COVERED = {"Plan": "folder project"}  # they decide no result


def _fields(value: Any) -> Iterator[tuple[str, Any]]:
    """Each field's name and default. Where there is no default, that is a marker which equals no value."""
    if isinstance(value, BaseModel):
        for name, model_field in type(value).model_fields.items():
            yield name, model_field.get_default(call_default_factory=True)
    elif isinstance(value, msgspec.Struct):
        for struct_field in msgspec.structs.fields(value):
            factory = struct_field.default_factory
            yield struct_field.name, struct_field.default if factory is msgspec.NODEFAULT else factory()
    else:
        for data_field in dataclasses.fields(value):
            make = data_field.default_factory
            yield data_field.name, data_field.default if make is dataclasses.MISSING else make()


class _Covering:
    """Turns a value into plain data. It remembers each class's fields, since a dataset has a Member for each image."""

    def __init__(self) -> None:
        self.fields: dict[type, list[tuple[str, Any, bool]]] = {}

    def plain(self, value: Any) -> Any:
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, dict):
            return {key: self.plain(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.plain(each) for each in value]
        document = {}
        for name, default, is_released in self._fields_of(value):
            content = getattr(value, name)
            if is_released or content != default:
                document[name] = self.plain(content)
        is_array = isinstance(value, msgspec.Struct) and value.__struct_config__.array_like
        return list(document.values()) if is_array else document

    def _fields_of(self, value: Any) -> list[tuple[str, Any, bool]]:
        kind = type(value)
        if kind not in self.fields:
            released = RELEASED.get(kind.__name__, "").split()
            never = NEVER_COVERED.get(kind.__name__, "").split()
            self.fields[kind] = [
                (name, default, name in released) for name, default in _fields(value) if name not in never
            ]
        return self.fields[kind]


def covered(value: Any) -> Any:
    """A struct, a dataclass or a model as plain data, with just the fields that a digest covers, at any depth."""
    return _Covering().plain(value)


def pixels(image_hashes: Sequence[str], turned: Sequence[int]) -> str:
    """Of a split's images, in their order."""
    return digest([image_hashes, turned])


def split(pixels_digest: str, labels_hash: str, **for_scores: Sequence[Any]) -> str:
    """`for_scores` is whatever else decides a test set's scores. What is empty is not covered."""
    others = {name: content for name, content in for_scores.items() if content}
    return digest([pixels_digest, labels_hash, others] if others else [pixels_digest, labels_hash])


def copy_search(*question: Any) -> str:
    """It names the answer to one search for copies among some images."""
    return digest(question)


def dataset(manifest: Any) -> str:
    return digest(covered(manifest))


def training_data(split_digests: Mapping[str, str]) -> str:
    return digest({name: each for name, each in split_digests.items() if name != "test"})


def predictions(test_pixels: str, raised_recipe: Mapping[str, Any] | None) -> str:
    """`raised_recipe` is the one that predicts, where dense images made it another than the one that trains."""
    return digest([test_pixels, raised_recipe]) if raised_recipe else test_pixels


def scores(
    test_split: str, evaluator_version: int, raised_cap: int | None, raised_recipe: Mapping[str, Any] | None
) -> str:
    """`raised_cap` is the cap on scored detections, where that is not COCO's."""
    if raised_cap or raised_recipe:
        return digest([test_split, evaluator_version, raised_cap, raised_recipe])
    return digest([test_split, evaluator_version])


def forecast(noise: Any, forecast_version: int) -> str:
    """It names a clean run's scores with that noise's displacement."""
    return digest([type(noise).__name__, noise.version, covered(noise), forecast_version])


def run(
    *,
    data: str,
    recipe: Mapping[str, Any],
    starting_weights: str | None,
    precision: str,
    trainer_version: int,
    noise: Any,
    seed: int,
    trusted: Sequence[int] | None,
    refiner: tuple[str, bool] | None,
) -> str:
    """All that decides a detector's weights. `refiner` is the digest of the one that is used, and whether it weighs."""
    content: dict[str, Any] = {
        "data": data,
        "recipe": recipe,
        "backbone": starting_weights,
        "precision": precision,
        "trainer": trainer_version,
        "seed": seed,
        # Level 0 is the same for every noise, so sweeps over one dataset share it.
        "noise": [noise.name, noise.version, covered(noise)] if noise.level else None,
    }
    if trusted is not None and (noise.level or refiner):  # at level 0, trusting an image changes nothing
        content["trusted"] = trusted
    if refiner:
        content["refiner"] = refiner
    return digest(content)


def refiner(
    *, images: Sequence[Any], labels_hash: str, starting_weights: str, recipe: Any, precision: str, version: int
) -> str:
    """Of a sweep's refiner. Only the trusted images count, so that no other label changes it."""
    return digest([[images, labels_hash, starting_weights], covered(recipe), precision, version])


def refiner_checkpoint(*, images: Sequence[str], labels_hash: str, recipe: Any, precision: str, version: int) -> str:
    """It names the checkpoint that `refine train` keeps beside its model."""
    return digest([images, labels_hash, covered(recipe), precision, version])[:10]


def plan(content: Any) -> str:
    return digest(covered(content))
