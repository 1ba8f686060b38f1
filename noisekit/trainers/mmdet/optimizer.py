"""A recipe's optimizer."""

from typing import Any

from mmengine.optim import build_optim_wrapper

from noisekit.trainers.mmdet.configs import Config, from_json

HAVE_FUSED_KERNELS = ("SGD", "Adam", "AdamW")


def build_optimizer(model: Any, config: Config, *, fused: bool = False) -> Any:
    """mmengine's wrapper. It gives each parameter a group of its own, and so kernels of its own; these are merged.

    `fused` is for a model whose every parameter has a gradient from the first step on, which fused SGD relies on.
    """
    config = from_json(config)
    optimizer = config["optimizer"]
    if fused and optimizer["type"] in HAVE_FUSED_KERNELS and "foreach" not in optimizer:
        optimizer.setdefault("fused", True)
    wrapper = build_optim_wrapper(model, {"type": "OptimWrapper"} | config)
    groups: dict[str, dict[str, Any]] = {}
    for group in wrapper.optimizer.param_groups:
        settings = {name: value for name, value in group.items() if name != "params"}
        merged = groups.setdefault(repr(sorted(settings.items())), settings | {"params": []})
        merged["params"] += group["params"]
    wrapper.optimizer.param_groups[:] = groups.values()
    return wrapper
