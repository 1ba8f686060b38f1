"""Controlled noise for annotations. A new noise is one module here and one entry in _TYPES."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import msgspec

from noisekit.errors import InputError, suggestion
from noisekit.noise.base import Noise, add_noise, noised_chunks
from noisekit.noise.class_flip import ClassFlip
from noisekit.noise.draws import Draws
from noisekit.noise.missing import Missing
from noisekit.noise.mix import Mix
from noisekit.noise.radial import Radial
from noisekit.noise.relative import Relative
from noisekit.noise.replay import Replay
from noisekit.noise.shrink import Shrink
from noisekit.noise.simplify import Simplify
from noisekit.noise.uniform import Uniform

__all__ = ["NOISES", "Draws", "Noise", "add_noise", "make_noise", "noise_named", "noised_chunks"]

_TYPES: tuple[type[Noise], ...] = (Uniform, Radial, Relative, Shrink, Simplify, Missing, ClassFlip, Mix, Replay)
NOISES = {noise.name: noise for noise in _TYPES}


def noise_named(name: str) -> type[Noise]:
    if name not in NOISES:
        raise InputError(f"There is no noise {name!r}. {suggestion(name, NOISES)}")
    return NOISES[name]


def make_noise(name: str, level: float, options: Mapping[str, Any] | None = None) -> Noise:
    """`options` are the noise's other fields, as plain data."""
    noise_type = noise_named(name)
    options = options or {}
    known = {field.name for field in fields(noise_type)} - {"level"}
    if unknown := set(options) - known:
        raise InputError(f"{name} noise takes no {min(unknown)!r}.")
    try:
        return msgspec.convert({"level": float(level), **options}, noise_type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{name} noise: {error}.") from None
