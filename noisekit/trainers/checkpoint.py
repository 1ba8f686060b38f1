"""A training's whole state as one safetensors file, which loads without running any code."""

from typing import Any

import msgspec
import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from noisekit.trainers.history import History

Weights = dict[str, Tensor]


def copy_weights(model: torch.nn.Module) -> Weights:
    return {name: _plain(value) for name, value in model.state_dict().items()}


def _plain(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)


def as_tensor(document: Any) -> Tensor:
    """JSON, as bytes that a safetensors file can hold."""
    return torch.from_numpy(np.frombuffer(msgspec.json.encode(document), np.uint8).copy())


def encode(model: torch.nn.Module, optimizer: torch.optim.Optimizer, kept: Weights, history: History) -> bytes:
    tensors = {f"model/{name}": value for name, value in copy_weights(model).items()}
    tensors |= {f"kept/{name}": value for name, value in kept.items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": _plain(value) for name, value in state.items()}
    tensors["history/json"] = as_tensor(history)
    return safetensors.torch.save(tensors)


def restore(data: bytes, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> tuple[Weights, History]:
    """Load a checkpoint into a model and its optimizer. Learning rates are the schedule's to restore."""
    sections: dict[str, Weights] = {"kept": {}, "optimizer": {}}
    for key, value in safetensors.torch.load(data).items():
        section, name = key.split("/", 1)
        sections.setdefault(section, {})[name] = value
    model.load_state_dict(sections["model"])
    _restore_optimizer(optimizer, sections["optimizer"])
    history = msgspec.json.decode(sections["history"]["json"].numpy().tobytes(), type=History)
    return sections["kept"], history


def _restore_optimizer(optimizer: torch.optim.Optimizer, tensors: Weights) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state: dict[int, Weights] = {}
    for key, value in tensors.items():
        index, name = key.split("/")
        parameter = parameters[int(index)]
        if value.shape == parameter.shape:
            # A fused optimizer walks memory in order, so its state must be laid out as the parameter is.
            value = torch.empty_like(parameter, requires_grad=False).copy_(value)
        state.setdefault(int(index), {})[name] = value
    optimizer.load_state_dict({"state": state, "param_groups": optimizer.state_dict()["param_groups"]})
