"""MMDetection's configs as plain JSON, which is how the store holds them."""

import math
import re
from collections.abc import Iterator
from typing import Any

Config = dict[str, Any]

_PLAIN_TYPE = re.compile(r"((mmdet|mmcv|mmengine)\.)?[A-Za-z]\w*")


def merged(base: Config, changes: Config) -> Config:
    """`base` with `changes` laid over it, at any depth."""
    nested = {
        key: merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | nested


def to_json(value: Any) -> Any:
    """MMDetection tells tuples from lists and uses infinities, and JSON has neither, so both are marked."""
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: to_json(child) for key, child in value.items()}
    if isinstance(value, list | tuple | range):
        items = list(map(to_json, value))
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(f"{value!r:.80} is not plain data, so it cannot be stored. Name classes by strings.")


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(from_json, value))
    if not isinstance(value, dict):
        return value
    if "$tuple" in value:
        return tuple(from_json(value["$tuple"]))
    if "$float" in value:
        return float(value["$float"])
    return {key: from_json(child) for key, child in value.items()}


def nodes(value: Any) -> Iterator[Config]:
    """Every mapping in a config, at any depth. One may be changed in place before the next is asked for."""
    if isinstance(value, dict):
        yield value
        for child in value.values():
            yield from nodes(child)
    elif isinstance(value, list | tuple):
        for child in value:
            yield from nodes(child)


def require_inert(config: Any) -> None:
    """A stored config may only name registered classes.

    mmengine would import a dotted `type` and call it, mmcv passes NMS's to `eval`, and a checkpoint is a pickle.
    """
    for node in nodes(config):
        name = node.get("type", "none")
        is_plain = isinstance(name, str) and _PLAIN_TYPE.fullmatch(name)
        if not is_plain or "Pretrained" in name or node.get("pretrained"):
            raise ValueError(f"{name!r} is not a plain class of MMDetection's, so it cannot be part of a recipe.")
