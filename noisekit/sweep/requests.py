"""A sweep as a pod finds it: in the store, with nothing left that only the submitter's machine has."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from noisekit import typed_yaml
from noisekit.errors import InputError
from noisekit.files import digest
from noisekit.storage import documents
from noisekit.storage.keys import slug
from noisekit.storage.store import Store
from noisekit.sweep import builtin
from noisekit.sweep.origin import BUILT_IN, Origin, Request
from noisekit.sweep.schema import Sweep

PROJECT_CHARACTERS = 6  # of a project's id, in a name that must differ between projects
_KEY = re.compile(r"sweeps/[a-z0-9-]+/requests/([0-9a-f]+/)?[0-9a-f]+\.json")


class _Stored(msgspec.Struct):
    sweep: dict[str, Any]
    origin: Origin | None = None


def request_key(request: Request) -> str:
    """Its folders name the sweep and its project, so that a workflow can take its mutex from the key alone."""
    content = digest([request.sweep.model_dump(mode="json"), request.origin])
    folder = f"sweeps/{slug(request.sweep.name)}/requests"
    if request.origin and request.origin.project != BUILT_IN:
        folder += f"/{request.origin.project[:PROJECT_CHARACTERS]}"
    return f"{folder}/{content}.json"


def is_key(text: str) -> bool:
    return _KEY.fullmatch(text) is not None


def save_request(store: Store, request: Request) -> None:
    sweep = request.sweep.model_dump(mode="json", exclude_defaults=True)
    documents.write(store, request_key(request), _Stored(sweep, request.origin))


def find_request(store: Store, sweep: str, overrides: Iterable[str] = ()) -> Request:
    """A key in the store, a built-in name, or a path."""
    if not is_key(sweep):
        return builtin.find_request(sweep, overrides)
    if not store.exists(sweep):
        raise InputError(f"{store.uri(sweep)} does not exist. Submit the sweep again.")
    stored = documents.read(store, sweep, _Stored)
    typed_yaml.override(stored.sweep, overrides)
    return Request(typed_yaml.validate(Sweep, stored.sweep, store.uri(sweep)), stored.origin)
