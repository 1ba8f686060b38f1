"""A trained model as the two files that stock MMDetection loads."""

import io
from collections.abc import Sequence
from pprint import pformat

import safetensors.torch
import torch

from noisekit.trainers import convnext
from noisekit.trainers.mmdet.blueprint import Recipe
from noisekit.trainers.mmdet.configs import Config, from_json

CONFIG = "config.py"
WEIGHTS = "weights.pth"
HEADER = f"""# Written by `noisekit export`. To use it:
#   model = mmdet.apis.init_detector("{CONFIG}", "{WEIGHTS}")
#   result = mmdet.apis.inference_detector(model, "image.jpg")
"""


def export(recipe: Recipe, model: bytes, classes: Sequence[str]) -> dict[str, bytes]:
    weights = safetensors.torch.load(model)
    config = _config(recipe, classes)
    backbone = config["model"].get("backbone", {})
    if backbone.get("type") == "ConvNeXt":  # MMDetection has none of its own, and takes MMPreTrain's
        config["custom_imports"] = {"imports": ["mmpretrain.models"], "allow_failed_imports": False}
        config["model"]["backbone"] = convnext.mmpretrain_config(backbone["size"])
        weights = convnext.to_mmpretrain(weights)
    checkpoint = io.BytesIO()
    torch.save({"state_dict": weights, "meta": {"dataset_meta": {"classes": list(classes)}}}, checkpoint)
    return {CONFIG: _as_python(config).encode(), WEIGHTS: checkpoint.getvalue()}


def _config(recipe: Recipe, classes: Sequence[str]) -> Config:
    dataset = {
        "type": "CocoDataset",
        "metainfo": {"classes": tuple(classes)},
        "ann_file": "",
        "test_mode": True,
        "pipeline": [{"type": "LoadImageFromFile"}, *from_json(recipe.test_pipeline)],
    }
    sampler = {"type": "DefaultSampler", "shuffle": False}
    return {
        "default_scope": "mmdet",
        "model": from_json(recipe.model),
        "test_dataloader": {"batch_size": 1, "sampler": sampler, "dataset": dataset},
        "visualizer": {"type": "DetLocalVisualizer", "name": "visualizer"},
    }


def _as_python(config: Config) -> str:
    """Only literals, whatever a class is called."""
    lines = [HEADER, 'inf = float("inf")']
    lines += [f"{name} = {pformat(value, width=110, sort_dicts=False)}" for name, value in config.items()]
    # mmengine fills in `{{ ... }}` before it parses the file. Two braces can meet only inside a string.
    text = "\n".join(lines).replace("{{", "{\\x7b")
    return text.encode("ascii", "backslashreplace").decode() + "\n"
