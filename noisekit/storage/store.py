"""Opening a store: a folder or an S3 prefix, behind the one small interface of contract.py."""

import os
from pathlib import Path

from noisekit.errors import InputError
from noisekit.storage.contract import THREADS, Entry, MissingKeyError, Store
from noisekit.storage.folder import FolderStore
from noisekit.storage.s3 import S3Store

__all__ = ["DEFAULT_STORE", "THREADS", "Entry", "MissingKeyError", "Store", "open_store"]

DEFAULT_STORE = "noisekit-store"


def open_store(uri: str | Path | None = None, endpoint: str | None = None, *, patient: bool = True) -> Store:
    """`uri`, else $NOISEKIT_STORE, else ./noisekit-store. Unless it is `patient`, S3 is asked only once."""
    uri = str(uri or os.environ.get("NOISEKIT_STORE") or DEFAULT_STORE)
    scheme, separator, rest = uri.partition("://")
    if not separator:
        return FolderStore(Path(uri).expanduser().absolute())
    bucket, _, prefix = rest.partition("/")
    if scheme.lower() != "s3" or not bucket:
        raise InputError(f"{uri}: give a folder, or s3://BUCKET/PREFIX. For another S3 server, set AWS_ENDPOINT_URL.")
    return S3Store(bucket, prefix.strip("/"), endpoint, patient=patient)
