"""Controlled noise for annotations. A new noise is one module here and one entry in NOISES."""

from noisekit.errors import InputError, suggestion
from noisekit.noise.base import Noise, add_noise, noised_chunks
from noisekit.noise.draws import Draws
from noisekit.noise.radial import Radial
from noisekit.noise.uniform import Uniform

__all__ = ["NOISES", "Draws", "Noise", "add_noise", "noise_named", "noised_chunks"]

NOISES: dict[str, type[Noise]] = {"uniform": Uniform, "radial": Radial}


def noise_named(name: str) -> type[Noise]:
    if name not in NOISES:
        raise InputError(f"There is no noise {name!r}. {suggestion(name, NOISES)}")
    return NOISES[name]
