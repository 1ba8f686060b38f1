"""A sweep as a pod finds it: in the store, with nothing left that only the submitter's machine has."""

import re
from collections.abc import Iterable
from typing import Any

from noisekit.errors import InputError
from noisekit.files import digest
from noisekit.pipelines.builtin import find_sweep
from noisekit.store import Store
from noisekit.sweep import documents, typed_yaml
from noisekit.sweep.schema import Sweep, slug

_KEY = re.compile(r"sweeps/[a-z0-9-]+/requests/[0-9a-f]+\.json")


def request_key(sweep: Sweep) -> str:
    return f"sweeps/{slug(sweep.name)}/requests/{digest(sweep.model_dump(mode='json'))}.json"


def save_request(store: Store, sweep: Sweep) -> None:
    documents.write(store, request_key(sweep), {"sweep": sweep.model_dump(mode="json", exclude_defaults=True)})


def find_request(store: Store, sweep: str, overrides: Iterable[str] = ()) -> Sweep:
    """A key in the store, a built-in name, or a path."""
    if not _KEY.fullmatch(sweep):
        return find_sweep(sweep, overrides)
    if not store.exists(sweep):
        raise InputError(f"{store.uri(sweep)} does not exist. Submit the sweep again.")
    document = documents.read(store, sweep, dict[str, Any])["sweep"]
    typed_yaml.override(document, overrides)
    return typed_yaml.validate(Sweep, document, store.uri(sweep))
