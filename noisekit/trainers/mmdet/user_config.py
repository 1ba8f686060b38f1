"""Reads a user's MMDetection config, on the user's machine, into the plain data that a recipe needs."""

import contextlib
import copy
import os
import sys
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

import mmdet
import mmengine
import safetensors.torch
import torch
from mmcv.transforms import Compose

from noisekit.errors import InputError
from noisekit.trainers import backbones
from noisekit.trainers.checkpoint import Weights, copy_weights
from noisekit.trainers.mmdet.blueprint import Blueprint, MaskForm
from noisekit.trainers.mmdet.configs import Config, nodes, require_inert, to_json
from noisekit.trainers.mmdet.model import build_stock

PACKAGE = Path(mmdet.__file__).parent
STOCK = "mmdet::"
# The same networks and preprocessing, from a host that noisekit already uses and with pinned hashes.
PINNED = {f"torchvision://resnet{depth}": f"timm/resnet{depth}.a1_in1k" for depth in (18, 50)}
LOADERS = ("LoadImageFromFile", "LoadAnnotations")  # noisekit reads images and labels itself
HARMLESS_HOOKS = ("NumClassCheckHook", "SyncNormHook", "CheckInvalidLossHook")
STOCK_BATCH_SIZE = 16  # eight GPUs with two images each
MAX_KEY_LENGTH = 40  # a KeyError with more text than this is a message, not a key


def read_config(name: str) -> Blueprint:
    """`name` is a path, or `mmdet::` and a path among MMDetection's own configs."""
    is_stock = name.startswith(STOCK)
    path = PACKAGE / ".mim" / "configs" / name.removeprefix(STOCK) if is_stock else Path(name)
    if not path.is_file():
        raise InputError(f"recipe: there is no config {path}.")
    # mmengine's checkpoints pickle objects. They are trusted as far as the config is, which runs here too.
    allow_pickles = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    try:
        with contextlib.redirect_stdout(sys.stderr), _overridden(os.environ, allow_pickles):
            return _blueprint(_load(path), is_stock)
    except Exception as error:  # a config is a program, and may fail in any way
        lacks_key = isinstance(error, KeyError) and len(str(error)) < MAX_KEY_LENGTH
        cause = f"it has no {error}" if lacks_key else error
        raise InputError(f"recipe: cannot use {name}: {cause}") from error


@contextlib.contextmanager
def _overridden(mapping: MutableMapping[str, Any], changes: dict[str, Any]) -> Iterator[None]:
    """Afterwards the whole mapping is as it was, whatever a config did to it."""
    before = dict(mapping)
    mapping.update(changes)
    try:
        yield
    finally:
        for key in mapping.keys() - before.keys():
            del mapping[key]
        mapping.update(before)


def _load(path: Path) -> Config:
    # To find `mmdet::` bases, mmengine asks pkg_resources, which setuptools no longer has.
    finders = {
        "is_installed": lambda name: name == "mmdet",
        "get_installed_path": lambda name: str(PACKAGE),
    }
    with _overridden(vars(mmengine.config.config), finders):
        config = mmengine.Config.fromfile(str(path), import_custom_modules=False).to_dict()
    if config.get("custom_imports"):
        raise ValueError("it imports code of its own, which a pod would not have. Use MMDetection's classes only.")
    for node in nodes(config):
        node.pop("_scope_", None)
        if node.get("type") == "SyncBN":  # a run has one GPU
            node["type"] = "BN"
    return config


def _blueprint(config: Config, is_stock: bool) -> Blueprint:
    train_loader = config["train_dataloader"]
    train_loop = config["train_cfg"]
    train_pipeline, repeats = _pipeline(train_loader["dataset"])
    masks = _mask_form(train_pipeline)
    optim_wrapper = _optim_wrapper(config)
    notes = _notes_on_hooks(config)
    model = _without_checkpoints(config["model"])
    backbone = _starting_weights(config, model, notes)
    test_loader = config.get("test_dataloader") or config["val_dataloader"]
    test_pipeline, _ = _pipeline(test_loader["dataset"])
    schedule = config.get("param_scheduler") or []
    parts: Config = {
        "model": model,
        "train_pipeline": _without_loaders(train_pipeline),
        "test_pipeline": _without_loaders(test_pipeline),
        "optim_wrapper": optim_wrapper,
        "param_scheduler": schedule if isinstance(schedule, list) else [schedule],
    }
    require_inert(parts)
    Compose(parts["train_pipeline"] + parts["test_pipeline"])  # an unknown class fails here, and not in a pod
    return Blueprint(
        detector=f"{model['type']} with a {model.get('backbone', {}).get('type', 'backbone of its own')}",
        backbone=backbone,
        masks=masks,
        batch_size=train_loader["batch_size"],
        base_batch_size=_base_batch_size(config, is_stock),
        epochs=train_loop["max_epochs"] * repeats if "max_epochs" in train_loop else None,
        iterations=train_loop.get("max_iters"),
        repeats=repeats,
        notes=notes,
        **to_json(parts),
    )


def _pipeline(dataset: Config) -> tuple[list[Config], int]:
    """The transforms of a dataset and the wrappers around it, and how often they repeat it in an epoch."""
    transforms = list(dataset.get("pipeline", ()))
    repeats = dataset.get("times", 1)
    inner = dataset.get("dataset") or next(iter(dataset.get("datasets", ())), None)
    if not inner:
        return transforms, repeats
    inner_transforms, inner_repeats = _pipeline(inner)
    return inner_transforms + transforms, inner_repeats * repeats


def _without_loaders(pipeline: list[Config]) -> list[Config]:
    return [transform for transform in pipeline if transform["type"] not in LOADERS]


def _mask_form(pipeline: list[Config]) -> MaskForm | None:
    loader = next((transform for transform in pipeline if transform["type"] == "LoadAnnotations"), None)
    if loader is None or loader.get("with_seg"):
        raise ValueError("its pipeline must load boxes, and masks if any, with LoadAnnotations, and nothing else.")
    if not loader.get("with_mask"):
        return None
    return "bitmaps" if loader.get("poly2mask", True) else "polygons"


def _optim_wrapper(config: Config) -> Config:
    """Without its mixed precision, which is the plan's to choose."""
    wrapper = config["optim_wrapper"]
    if wrapper.get("accumulative_counts", 1) > 1:
        raise ValueError("it accumulates gradients, which a checkpoint cannot hold. Raise its batch size instead.")
    return {key: value for key, value in wrapper.items() if key not in ("type", "loss_scale", "dtype")}


def _notes_on_hooks(config: Config) -> list[str]:
    hooks = config.get("custom_hooks") or []
    skipped = [hook["type"] for hook in hooks if hook["type"] not in HARMLESS_HOOKS]
    if not skipped:
        return []
    return [f"The config's hooks are not run: {', '.join(skipped)}."]


def _base_batch_size(config: Config, is_stock: bool) -> int | None:
    """MMDetection's own configs are written for eight GPUs, and diverge on one unless their rate is scaled."""
    scaling = config.get("auto_scale_lr") or {}
    if is_stock or scaling.get("enable"):
        return scaling.get("base_batch_size", STOCK_BATCH_SIZE)
    return None


def _pretrained_nodes(part: Any) -> list[Config]:
    return [node for node in nodes(part) if node.get("type") == "Pretrained"]


def _without_checkpoints(model: Config) -> Config:
    model = copy.deepcopy(model)
    for node in nodes(model):
        if _pretrained_nodes(node.get("init_cfg")):
            node["init_cfg"] = None
    return model


def _starting_weights(config: Config, bare_model: Config, notes: list[str]) -> str | None:
    """A name for the weights that the config would load. If others stand in for them, it adds to `notes`."""
    model = config["model"]
    sources = [node["checkpoint"] for node in _pretrained_nodes(model)]
    torch.manual_seed(0)
    detector = build_stock(bare_model)  # an unknown class fails here, and not in a pod
    if config.get("load_from"):
        weights = _detector_weights(config["load_from"], detector)
    elif len(sources) == 1 and sources[0] in PINNED and model["backbone"].get("type") == "ResNet":
        stand_in = PINNED[sources[0]]
        notes.append(f"{stand_in} stands in for the config's {sources[0]}.")
        return stand_in
    elif sources:
        weights = _pretrained_weights(model)
    else:
        return None
    return backbones.keep(safetensors.torch.save(weights))


def _detector_weights(source: str, detector: torch.nn.Module) -> Weights:
    saved = mmengine.runner.CheckpointLoader.load_checkpoint(source, map_location="cpu")
    weights = {name: value.clone().contiguous() for name, value in saved.get("state_dict", saved).items()}
    if not weights.keys() & detector.state_dict().keys():
        raise ValueError(f"none of the weights in {source} belongs to its model.")
    return weights


def _pretrained_weights(model: Config) -> Weights:
    """Each network knows how to read its own checkpoints, so let it, and keep what it then holds."""
    pretrained_parts = {key for key, part in model.items() if _pretrained_nodes(part)}
    weights = copy_weights(build_stock(model))
    if "init_cfg" in pretrained_parts:  # the checkpoint is the whole detector's
        return weights
    return {name: value for name, value in weights.items() if name.split(".")[0] in pretrained_parts}
