"""Starting weights in the store. They lie beside the data, so that a run needs the store and nothing else."""

from noisekit.errors import InputError
from noisekit.files import sha256
from noisekit.refine import registry as refiners
from noisekit.storage.store import Store
from noisekit.sweep.schema import Sweep
from noisekit.trainers import backbones


def key_of(name: str) -> str:
    return f"backbones/{backbones.content_hash(name)}.safetensors"


def names_for(sweep: Sweep) -> list[str]:
    """Those of a sweep's detector and refiner."""
    names = [sweep.recipe.starting_weights]
    if sweep.refine:
        names.append(refiners.starting_weights(sweep.refine))
    return list(filter(None, names))


def stage(store: Store, sweep: Sweep) -> None:
    """Upload those that the store lacks."""
    for name in names_for(sweep):
        if not store.exists(key_of(name)):
            store.put(key_of(name), backbones.download(name))


def read(store: Store, name: str) -> bytes:
    data = store.get(key_of(name))
    if sha256(data) != backbones.content_hash(name):
        raise InputError(f"{store.uri(key_of(name))} is damaged. Delete it and run again.")
    return data


def size(store: Store, name: str | None) -> int:
    return store.size(key_of(name)) if name else 0
