"""Starting weights in the store. They lie beside the data, so that a run needs the store and nothing else."""

from noisekit.errors import InputError
from noisekit.files import sha256
from noisekit.refine import registry as refiners
from noisekit.storage.store import Store
from noisekit.sweep.schema import Sweep
from noisekit.trainers import backbones


def _key(name: str) -> str:
    return f"backbones/{backbones.content_hash(name)}.safetensors"


def stage(store: Store, sweep: Sweep) -> None:
    """Upload those of a sweep's detector and refiner that the store lacks."""
    names = [sweep.recipe.starting_weights]
    if sweep.refine:
        names.append(refiners.starting_weights(sweep.refine))
    for name in filter(None, names):
        if not store.exists(_key(name)):
            store.put(_key(name), backbones.download(name))


def read(store: Store, name: str) -> bytes:
    data = store.get(_key(name))
    if sha256(data) != backbones.content_hash(name):
        raise InputError(f"{store.uri(_key(name))} is damaged. Delete it and run again.")
    return data
