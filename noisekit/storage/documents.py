"""The store's JSON files, each of which states its format version."""

from typing import Any

import msgspec

from noisekit.errors import NoisekitError, require_format
from noisekit.storage.store import Store

FORMAT = 1


class DamagedError(NoisekitError):
    """A document is not what its key promises."""


class _Versioned(msgspec.Struct):
    format: int


def encode(document: Any) -> bytes:
    return msgspec.json.encode({"format": FORMAT, **msgspec.to_builtins(document)})


def decode[T](data: bytes, shape: type[T], where: str) -> T:
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        require_format(version, FORMAT, where)
        return msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedError(f"{where} is damaged ({error}). Delete it and run again.") from None


def read[T](store: Store, key: str, shape: type[T]) -> T:
    return decode(store.get(key), shape, store.uri(key))


def read_bytes(store: Store, key: str) -> bytes:
    """A document for another parser, once it is known to be whole and in a format that can be read."""
    data = store.get(key)
    decode(data, _Versioned, store.uri(key))
    return data


def write(store: Store, key: str, document: Any) -> None:
    store.put(key, encode(document))


def keys_in(store: Store, folder: str) -> list[str]:
    """Of a folder's documents, without what a file browser may have left there."""
    return [f"{folder}/{name}" for name in store.list(folder) if name.endswith(".json") and not name.startswith(".")]
