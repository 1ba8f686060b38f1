"""A folder or an S3 prefix, behind one small interface. Every write is all or nothing."""

import os
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from noisekit import temporary
from noisekit.errors import InputError, NoisekitError
from noisekit.files import write_whole
from noisekit.storage import exclusive

DEFAULT_STORE = "noisekit-store"
THREADS = 16  # for requests in parallel


class MissingKeyError(NoisekitError):
    """The store has nothing under a key."""


class Entry(NamedTuple):
    size: int
    version: str | None  # changes whenever the content does; None where reading is as cheap as asking


class Store(ABC):
    """Keys are relative paths with forward slashes."""

    @abstractmethod
    def uri(self, key: str = "") -> str: ...

    @abstractmethod
    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes: ...

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def create(self, key: str, data: bytes) -> None:
        """Write unless the key exists. Of several writers the first wins, so read it back to see who did."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def size(self, key: str) -> int: ...

    @abstractmethod
    def list(self, folder: str = "") -> dict[str, Entry]:
        """Everything under a folder, at any depth, by its key relative to the folder."""

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None: ...

    def path(self, key: str) -> Path | None:
        """Where a key can be read in place, if it can."""
        return None

    def file_of(self, key: str) -> Path | None:
        """The file on this machine that holds a key, if one does."""
        return self.path(key)

    def tidy(self, folder: str) -> None:
        """Remove what killed writers left under a folder. Only a file system has such leftovers."""
        return

    def require_safe_commits(self) -> None:
        """Refuse a store in which a finished training could not be committed, or could be overwritten."""
        key = f"runs/probe-{secrets.token_hex(8)}"
        self.put(key, b"any place takes a new file")
        try:
            self.put(key, b"a checkpoint")
            self.delete([key])
            self.create(key, b"first")
            self.create(key, b"second")
            cause = None if self.get(key) == b"first" else "a second writer replaced the first one's file"
        except NoisekitError as error:
            if self.path(key) is None:  # S3 may only be out of reach for now
                raise
            cause = str(error).rstrip(".")
        finally:
            with suppress(NoisekitError):
                self.delete([key])
        if cause:
            raise InputError(
                f"{self.uri()} cannot hold a store, since results could not be committed safely there ({cause}). "
                "Use a folder on another file system, or S3 itself in place of a mounted bucket."
            )

    def beside(self, uri: str) -> "Store":
        """Another place, on the same S3 server if it is on S3."""
        return open_store(uri)


def open_store(uri: str | Path | None = None, endpoint: str | None = None) -> Store:
    """`uri`, else $NOISEKIT_STORE, else ./noisekit-store."""
    uri = str(uri or os.environ.get("NOISEKIT_STORE") or DEFAULT_STORE)
    scheme, separator, rest = uri.partition("://")
    if not separator:
        return FolderStore(Path(uri).expanduser().absolute())
    bucket, _, prefix = rest.partition("/")
    if scheme.lower() != "s3" or not bucket:
        raise InputError(f"{uri}: give a folder, or s3://BUCKET/PREFIX. For another S3 server, set AWS_ENDPOINT_URL.")
    return S3Store(bucket, prefix.strip("/"), endpoint)


class FolderStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root

    def uri(self, key: str = "") -> str:
        return str(self.root / key)

    def path(self, key: str) -> Path:
        return self.root / key

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise MissingKeyError(f"{self.uri(key)} does not exist.") from None
        except OSError as error:
            wrong = isinstance(error, PermissionError | NotADirectoryError | IsADirectoryError | FileExistsError)
            raise (InputError if wrong else NoisekitError)(f"{self.uri(key)}: {error.strerror}.") from None

    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes:
        with self._explained(key), self.path(key).open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def put(self, key: str, data: bytes) -> None:
        with self._explained(key), write_whole(self.path(key)) as file:
            file.write(data)

    def create(self, key: str, data: bytes) -> None:
        with self._explained(key):
            exclusive.create(self.path(key), data)

    def tidy(self, folder: str) -> None:
        temporary.tidy_folder(self.path(folder), deep=True)

    def exists(self, key: str) -> bool:
        with self._explained(key):
            return self.path(key).is_file()

    def size(self, key: str) -> int:
        with self._explained(key):
            return self.path(key).stat().st_size

    def list(self, folder: str = "") -> dict[str, Entry]:
        entries, seen = {}, set()
        for parent, children, names in os.walk(top := self.path(folder), followlinks=True):
            if (real := os.path.realpath(parent)) in seen:
                children.clear()
                continue
            seen.add(real)
            children[:] = sorted(name for name in children if not name.endswith((temporary.PARTIAL, exclusive.CLAIM)))
            base = Path(parent).relative_to(top).as_posix() + "/"
            for name in names:
                with suppress(FileNotFoundError):  # a broken link, or a file that was just deleted
                    if not name.endswith(temporary.PARTIAL):
                        entries[(base + name).removeprefix("./")] = Entry(Path(parent, name).stat().st_size, None)
        return entries

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with self._explained(key):
                exclusive.delete(self.path(key))


class S3Store(Store):
    """Credentials, the region, and the endpoint unless one is given, come from boto3's standard chain."""

    _ATTEMPTS = 10  # with boto3's back-off, these ride out about a minute without S3
    _REFUSALS = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "403")

    def __init__(self, bucket: str, prefix: str, endpoint: str | None = None) -> None:
        import boto3
        from botocore.config import Config

        self.bucket, self.prefix, self.endpoint = bucket, f"{prefix}/" if prefix else "", endpoint
        retries = {"mode": "standard", "total_max_attempts": int(os.environ.get("AWS_MAX_ATTEMPTS", self._ATTEMPTS))}
        config = Config(retries=retries, connect_timeout=10, max_pool_connections=2 * THREADS)
        with self._explained(""):
            self.client = boto3.Session().client("s3", config=config, endpoint_url=endpoint)

    def beside(self, uri: str) -> Store:
        return open_store(uri, self.endpoint)

    def uri(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self.prefix}{key}".rstrip("/")

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        from botocore import exceptions

        where = self.uri(key)
        try:
            yield
        except exceptions.ClientError as error:
            code = _code(error)
            if code in ("NoSuchKey", "404"):
                raise MissingKeyError(f"{where} does not exist.") from None
            if code == "NoSuchBucket":
                raise InputError(f"There is no bucket {self.bucket!r}. Create it, or name another.") from None
            if code == "ExpiredToken":  # not the user's input: a pod that is retried gets new credentials
                raise NoisekitError(f"{where}: the credentials have expired. Renew them, and run again.") from None
            if code in self._REFUSALS:
                raise InputError(f"{where}: S3 refused ({code}). Check the credentials and their rights.") from None
            raise NoisekitError(f"{where}: {error}") from error
        except exceptions.NoCredentialsError:
            raise InputError(
                f"{where}: no AWS credentials were found. Set AWS_PROFILE, or the key variables."
            ) from None
        except (exceptions.ParamValidationError, exceptions.ProfileNotFound) as error:
            raise InputError(f"{where}: {error}") from None
        except exceptions.BotoCoreError as error:
            raise NoisekitError(f"{where}: {error}") from error

    def _at(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self.prefix + key}

    def get(self, key: str, offset: int = 0, length: int | None = None) -> bytes:
        from botocore.exceptions import BotoCoreError

        span = {"Range": f"bytes={offset}-{offset + length - 1 if length else ''}"} if offset or length else {}
        with self._explained(key):
            for _ in range(self._ATTEMPTS - 1):  # boto3 retries a request, but not a body that breaks off
                body = self.client.get_object(**self._at(key), **span)["Body"]
                with suppress(BotoCoreError):
                    return body.read()
            return self.client.get_object(**self._at(key), **span)["Body"].read()

    def put(self, key: str, data: bytes) -> None:
        import mimetypes

        kind = mimetypes.guess_type(key)[0] or "application/octet-stream"
        with self._explained(key):
            self.client.put_object(**self._at(key), Body=data, ContentType=kind)

    def create(self, key: str, data: bytes) -> None:
        from botocore.exceptions import ClientError

        with self._explained(key):
            for attempts_left in reversed(range(self._ATTEMPTS)):
                try:
                    self.client.put_object(**self._at(key), Body=data, IfNoneMatch="*")
                    return
                except ClientError as error:
                    if _code(error) == "PreconditionFailed":
                        return
                    if _code(error) != "ConditionalRequestConflict" or not attempts_left:
                        raise
                    time.sleep(0.2)  # another write is in flight, and S3 asks for a retry

    def exists(self, key: str) -> bool:
        # A listing, unlike HEAD, tells a missing key from a missing bucket or a refusal.
        with self._explained(key):
            page = self.client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix + key, MaxKeys=1)
        return any(item["Key"] == self.prefix + key for item in page.get("Contents", ()))

    def size(self, key: str) -> int:
        with self._explained(key):
            return self.client.head_object(**self._at(key))["ContentLength"]

    def list(self, folder: str = "") -> dict[str, Entry]:
        prefix = self.prefix + (f"{folder}/" if folder else "")
        with self._explained(folder):
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
            items = [item for page in pages for item in page.get("Contents", ())]
        return {item["Key"].removeprefix(prefix): Entry(item["Size"], item["ETag"]) for item in items}

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with self._explained(key):
                self.client.delete_object(**self._at(key))


def _code(error: Any) -> str:
    return error.response.get("Error", {}).get("Code", "")
