"""Reads a user's MMDetection config, on the user's machine, into the plain data that a recipe needs."""

import contextlib
import copy
import os
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import mmdet
import mmengine
import safetensors.torch
import torch
from mmcv.transforms import Compose

from noisekit.errors import InputError
from noisekit.trainers import backbones
from noisekit.trainers.checkpoint import copy_weights
from noisekit.trainers.mmdet.blueprint import Blueprint
from noisekit.trainers.mmdet.configs import Config, nodes, require_inert, to_json
from noisekit.trainers.mmdet.model import build_stock

PACKAGE = Path(mmdet.__file__).parent
STOCK = "mmdet::"
# The same networks and preprocessing, from a host that noisekit already uses and with pinned hashes.
PINNED = {f"torchvision://resnet{depth}": f"timm/resnet{depth}.a1_in1k" for depth in (18, 50)}
LOADERS = ("LoadImageFromFile", "LoadAnnotations")  # noisekit reads images and labels itself
HARMLESS_HOOKS = ("NumClassCheckHook", "SyncNormHook", "CheckInvalidLossHook")


def read_config(name: str) -> Blueprint:
    """`name` is a path, or `mmdet::` and a path among MMDetection's own configs."""
    path = PACKAGE / ".mim" / "configs" / name.removeprefix(STOCK) if name.startswith(STOCK) else Path(name)
    if not path.is_file():
        raise InputError(f"recipe: there is no config {path}.")
    try:
        # mmengine's checkpoints pickle objects. They are trusted as far as the config is, which runs here too.
        with contextlib.redirect_stdout(sys.stderr), mock.patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"):
            return _blueprint(_load(path), is_stock=name.startswith(STOCK))
    except Exception as error:  # a config is a program, and may fail in any way
        cause = f"it has no {error}" if isinstance(error, KeyError) and len(str(error)) < 40 else error
        raise InputError(f"recipe: cannot use {name}: {cause}") from error


def _load(path: Path) -> Config:
    # To find `mmdet::` bases, mmengine asks pkg_resources, which setuptools no longer has.
    finders: dict[str, Any] = {
        "is_installed": lambda name: name == "mmdet",
        "get_installed_path": lambda name: str(PACKAGE),
    }
    with mock.patch.multiple("mmengine.config.config", **finders):
        config = mmengine.Config.fromfile(str(path), import_custom_modules=False).to_dict()
    if config.get("custom_imports"):
        raise ValueError("it imports code of its own, which a pod would not have. Use MMDetection's classes only.")
    for node in nodes(config):
        node.pop("_scope_", None)
        if node.get("type") == "SyncBN":  # a run has one GPU
            node["type"] = "BN"
    return config


def _blueprint(config: Config, is_stock: bool) -> Blueprint:
    loader, loop, notes = config["train_dataloader"], config["train_cfg"], []
    pipeline, repeats = _pipeline(loader["dataset"])
    labels = next((step for step in pipeline if step["type"] == "LoadAnnotations"), {})
    if not labels or labels.get("with_seg"):
        raise ValueError("its pipeline must load boxes, and masks if any, with LoadAnnotations, and nothing else.")
    wrapper = config["optim_wrapper"]
    if wrapper.get("accumulative_counts", 1) > 1:
        raise ValueError("it accumulates gradients, which a checkpoint cannot hold. Raise its batch size instead.")
    if hooks := [hook["type"] for hook in config.get("custom_hooks") or () if hook["type"] not in HARMLESS_HOOKS]:
        notes.append(f"The config's hooks are not run: {', '.join(hooks)}.")
    scaling = config.get("auto_scale_lr") or {}
    schedule = config.get("param_scheduler") or []
    model, backbone = _without_weights(config, notes)
    test_pipeline = _pipeline((config.get("test_dataloader") or config["val_dataloader"])["dataset"])[0]
    parts: Config = {
        "model": model,
        "train_pipeline": [step for step in pipeline if step["type"] not in LOADERS],
        "test_pipeline": [step for step in test_pipeline if step["type"] not in LOADERS],
        "optim_wrapper": {key: value for key, value in wrapper.items() if key not in ("type", "loss_scale", "dtype")},
        "param_scheduler": schedule if isinstance(schedule, list) else [schedule],
    }
    require_inert(parts)
    Compose(parts["train_pipeline"] + parts["test_pipeline"])  # an unknown class fails here, and not in a pod
    return Blueprint(
        detector=f"{model['type']} with a {model.get('backbone', {}).get('type', 'backbone of its own')}",
        backbone=backbone,
        masks="bitmaps"
        if labels.get("with_mask") and labels.get("poly2mask", True)
        else "polygons"
        if labels.get("with_mask")
        else None,
        batch_size=loader["batch_size"],
        # MMDetection's own configs are written for eight GPUs, and diverge on one unless their rate is scaled.
        base_batch_size=scaling.get("base_batch_size", 16) if is_stock or scaling.get("enable") else None,
        epochs=loop["max_epochs"] * repeats if "max_epochs" in loop else None,
        iterations=loop.get("max_iters"),
        repeats=repeats,
        notes=notes,
        **to_json(parts),
    )


def _pipeline(dataset: Config) -> tuple[list[Config], int]:
    """The transforms of a dataset and the wrappers around it, and how often they repeat it in an epoch."""
    inner = dataset.get("dataset") or next(iter(dataset.get("datasets", ())), None)
    steps, repeats = _pipeline(inner) if inner else ([], 1)
    return [*steps, *dataset.get("pipeline", ())], repeats * dataset.get("times", 1)


def _without_weights(config: Config, notes: list[str]) -> tuple[Config, str | None]:
    """The model without its references to checkpoints, and a name for the weights that they would load."""
    original, model = config["model"], copy.deepcopy(config["model"])
    sources = [node["checkpoint"] for node in nodes(original) if node.get("type") == "Pretrained"]
    for node in nodes(model):
        if any(each.get("type") == "Pretrained" for each in nodes(node.get("init_cfg"))):
            node["init_cfg"] = None
    torch.manual_seed(0)
    built = build_stock(model)  # as above, for the model's classes
    weights: dict[str, Any]
    if config.get("load_from"):
        saved = mmengine.runner.CheckpointLoader.load_checkpoint(config["load_from"], map_location="cpu")
        weights = {name: value.clone().contiguous() for name, value in saved.get("state_dict", saved).items()}
        if not weights.keys() & built.state_dict().keys():
            raise ValueError(f"none of the weights in {config['load_from']} belongs to its model.")
    elif len(sources) == 1 and sources[0] in PINNED and original["backbone"].get("type") == "ResNet":
        notes.append(f"{PINNED[sources[0]]} stands in for the config's {sources[0]}.")
        return model, PINNED[sources[0]]
    elif sources:
        # Each network knows how to read its own checkpoints, so let it, and keep what it then holds.
        parts = [key for key, part in original.items() if any(each.get("type") == "Pretrained" for each in nodes(part))]
        weights = {
            name: value
            for name, value in copy_weights(build_stock(original)).items()
            if {name.split(".")[0], "init_cfg"} & set(parts)
        }
    else:
        return model, None
    return model, backbones.keep(safetensors.torch.save(weights))
