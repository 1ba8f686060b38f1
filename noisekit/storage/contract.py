"""What every store can do. Every write is all or nothing."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from noisekit.errors import InputError, NoisekitError

THREADS = 16  # for requests in parallel


class MissingKeyError(NoisekitError):
    """The store has nothing under a key."""


class Entry(NamedTuple):
    size: int
    version: str | None  # changes whenever the content does; None where reading is as cheap as asking
    modified: float = 0  # in seconds since 1970


class Store(ABC):
    """Keys are relative paths with forward slashes."""

    endpoint: str | None = None  # the S3 server, if one was named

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

    def remove_empty(self, folder: str) -> None:
        """Remove a folder that nothing writes to, if it holds only empty ones. Only a file system has those."""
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


def key_prefix(folder: str) -> str:
    """What the keys under a folder start with. The top folder is ""."""
    return f"{folder}/" if folder else ""
