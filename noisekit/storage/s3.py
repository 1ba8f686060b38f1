"""A store under a prefix of an S3 bucket. boto3 is slow to import, so that waits until one is opened."""

import base64
import hashlib
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from noisekit.errors import InputError, NoisekitError
from noisekit.storage.contract import THREADS, Entry, MissingKeyError, Store, key_prefix

ATTEMPTS = 10  # with boto3's back-off, these ride out about a minute without S3
CONNECT_TIMEOUT = 10  # seconds
CONFLICT_PAUSE = 0.2  # seconds
REFUSALS = ("AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "403")


class S3Store(Store):
    """Credentials, the region, and the endpoint unless one is given, come from boto3's standard chain."""

    def __init__(self, bucket: str, prefix: str, endpoint: str | None = None, *, patient: bool = True) -> None:
        import boto3
        from botocore.config import Config

        self.bucket = bucket
        self.prefix = key_prefix(prefix)
        self.endpoint = endpoint
        attempts = int(os.environ.get("AWS_MAX_ATTEMPTS", ATTEMPTS)) if patient else 1
        config = Config(
            retries={"mode": "standard", "total_max_attempts": attempts},
            connect_timeout=CONNECT_TIMEOUT,
            max_pool_connections=2 * THREADS,
            # Over TLS, boto3's own checksums trail the body, which many servers refuse. See `_with_checksum`.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        with self._explained(""):
            self.client = boto3.Session().client("s3", config=config, endpoint_url=endpoint)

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
            if code in REFUSALS:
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

        request = self._at(key)
        if offset or length:
            last_byte = offset + length - 1 if length else ""
            request["Range"] = f"bytes={offset}-{last_byte}"
        with self._explained(key):
            for _ in range(ATTEMPTS):  # boto3 retries a request, but not a body that breaks off or is spoilt
                response = self.client.get_object(**request)
                checksum = None if "Range" in request else response["Metadata"].get("md5")
                with suppress(BotoCoreError):
                    data = response["Body"].read()
                    if checksum is None or checksum == _md5(data):
                        return data
        raise NoisekitError(f"{self.uri(key)}: {ATTEMPTS} downloads broke off, or did not match their checksum.")

    def put(self, key: str, data: bytes) -> None:
        import mimetypes

        content_type = mimetypes.guess_type(key)[0] or "application/octet-stream"
        with self._explained(key):
            self.client.put_object(**self._at(key), **_with_checksum(data), ContentType=content_type)

    def create(self, key: str, data: bytes) -> None:
        from botocore.exceptions import ClientError

        with self._explained(key):
            for attempts_left in reversed(range(ATTEMPTS)):
                try:
                    self.client.put_object(**self._at(key), **_with_checksum(data), IfNoneMatch="*")
                    return
                except ClientError as error:
                    if _code(error) == "PreconditionFailed":
                        return
                    if _code(error) != "ConditionalRequestConflict" or not attempts_left:
                        raise
                    time.sleep(CONFLICT_PAUSE)  # another write is in flight, and S3 asks for a retry

    def exists(self, key: str) -> bool:
        # A listing, unlike HEAD, tells a missing key from a missing bucket or a refusal.
        with self._explained(key):
            page = self.client.list_objects_v2(Bucket=self.bucket, Prefix=self.prefix + key, MaxKeys=1)
        return any(item["Key"] == self.prefix + key for item in page.get("Contents", ()))

    def size(self, key: str) -> int:
        with self._explained(key):
            return self.client.head_object(**self._at(key))["ContentLength"]

    def list(self, folder: str = "") -> dict[str, Entry]:
        prefix = self.prefix + key_prefix(folder)
        with self._explained(folder):
            pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
            items = [item for page in pages for item in page.get("Contents", ())]
        return {
            item["Key"].removeprefix(prefix): Entry(item["Size"], item["ETag"], item["LastModified"].timestamp())
            for item in items
        }

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            with self._explained(key):
                self.client.delete_object(**self._at(key))


def _md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def _with_checksum(data: bytes) -> dict[str, Any]:
    """Every server checks an upload against Content-MD5. A copy of it stays with the object, to check downloads."""
    checksum = _md5(data)
    return {"Body": data, "ContentMD5": checksum, "Metadata": {"md5": checksum}}


def _code(error: Any) -> str:
    return error.response.get("Error", {}).get("Code", "")
