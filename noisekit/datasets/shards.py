"""Images in the store: tar files named by their content, apart from any labels.

A few large objects move far faster than many small ones, and a label edit uploads none of them.
"""

import io
import tarfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from noisekit.data.image_files import inspect
from noisekit.errors import InputError
from noisekit.files import digest, sha256
from noisekit.storage import documents
from noisekit.storage.store import THREADS, Entry, FolderStore, Store
from noisekit.temporary import scratch_folder

SHARD_BYTES = 32 * 2**20  # on average, and at most three times that
SHARD_THREADS = 8


class Member(msgspec.Struct, frozen=True, array_like=True):
    """Where an image file is, and what it holds."""

    sha256: str
    shard: str
    offset: int
    length: int
    stored: tuple[int, int, int]  # width, height, EXIF orientation


class _Index(msgspec.Struct):
    size: int
    members: list[Member]


class _Hashes(msgspec.Struct):
    files: dict[str, tuple[str, str]]  # name: version, SHA-256


class File(NamedTuple):
    folder: Store
    name: str
    entry: Entry

    def read(self) -> bytes:
        return self.folder.get(self.name)


def shard_key(shard: str) -> str:
    return f"images/{shard}.tar"


def add_images(store: Store, files: Iterable[File], *, write: bool) -> dict[File, Member]:
    """Check and upload the images that the store lacks. Without `write`, only check them."""
    with scratch_folder() as spool, ThreadPoolExecutor(SHARD_THREADS) as pool:
        hashes = _hash_all(store, list(dict.fromkeys(files)), spool, write)
        by_hash = {content: file for file, content in hashes.items()}
        present = store.list("images")

        def shard(group: list[str]) -> list[Member]:
            name = digest(group)
            if f"{name}.json" in present and f"{name}.tar" in present:
                index = documents.read(store, f"images/{name}.json", _Index)
                if index.size == present[f"{name}.tar"].size:
                    return index.members
            data, members = _pack(name, {content: by_hash[content] for content in group}, spool)
            if write:
                store.put(shard_key(name), data)
                documents.write(store, f"images/{name}.json", _Index(len(data), members))
            return members

        members = {member.sha256: member for group in pool.map(shard, _groups(by_hash)) for member in group}
    return {file: members[content] for file, content in hashes.items()}


def _hash_all(store: Store, files: list[File], spool: Path, write: bool) -> dict[File, str]:
    """Remote files are fetched once: into `spool` for packing, and their hashes are remembered by version."""
    keys = {file.folder: f"sources/{digest(file.folder.uri())}.json" for file in files if file.entry.version}
    known = {
        folder: documents.read(store, key, _Hashes).files if store.exists(key) else {} for folder, key in keys.items()
    }
    changed = set()

    def content_hash(file: File) -> str:
        if not file.entry.version:
            return sha256(file.read())
        version, content = known[file.folder].get(file.name, (None, ""))
        if version != file.entry.version:
            content = sha256(data := file.read())
            FolderStore(spool).put(content, data)
            known[file.folder][file.name] = file.entry.version, content
            changed.add(file.folder)
        return content

    with ThreadPoolExecutor(THREADS) as pool:
        hashes = dict(zip(files, pool.map(content_hash, files), strict=True))
    for folder in changed if write else ():
        documents.write(store, keys[folder], _Hashes(known[folder]))
    return hashes


def _groups(by_hash: Mapping[str, File]) -> list[list[str]]:
    """An image's own hash decides whether a shard ends after it, so one new image changes one shard."""
    groups: list[list[str]] = [[]]
    filled = 0
    for content, file in sorted(by_hash.items()):
        groups[-1].append(content)
        filled += file.entry.size
        if int(content[-8:], 16) / 2**32 < file.entry.size / SHARD_BYTES or filled > 3 * SHARD_BYTES:
            groups.append([])
            filled = 0
    return [group for group in groups if group]


def _pack(shard: str, files: Mapping[str, File], spool: Path) -> tuple[bytes, list[Member]]:
    buffer, members = io.BytesIO(), []
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for content, file in files.items():
            where = file.folder.uri(file.name)
            data = (spool / content).read_bytes() if (spool / content).exists() else file.read()
            if sha256(data) != content:
                raise InputError(f"{where} changed while it was being read. Run again once it is still.")
            members.append(Member(content, shard, buffer.tell() + tarfile.BLOCKSIZE, len(data), inspect(data, where)))
            header = tarfile.TarInfo(content)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))
    return buffer.getvalue(), members


def read_member(store: Store, member: Member) -> bytes:
    data = store.get(shard_key(member.shard), member.offset, member.length)
    if sha256(data) != member.sha256:
        raise _damaged(store, member.shard)
    return data


def stage(store: Store, members: Iterable[Member], scratch: Path) -> dict[str, Path]:
    """A verified local file for each shard that holds some of `members`. A folder store is read in place."""
    by_shard: dict[str, list[Member]] = {}
    for member in members:
        by_shard.setdefault(member.shard, []).append(member)

    def is_whole(shard: str, data: bytes) -> bool:
        return all(sha256(data[item.offset : item.offset + item.length]) == item.sha256 for item in by_shard[shard])

    def local(shard: str) -> Path:
        copy = scratch / f"{shard}.tar"
        if copy.exists() and is_whole(shard, copy.read_bytes()):
            return copy
        if not is_whole(shard, data := store.get(shard_key(shard))):
            raise _damaged(store, shard)
        if in_place := store.path(shard_key(shard)):
            return in_place
        FolderStore(scratch).put(copy.name, data)
        return copy

    with ThreadPoolExecutor(SHARD_THREADS) as pool:
        return dict(zip(by_shard, pool.map(local, by_shard), strict=True))


def _damaged(store: Store, shard: str) -> InputError:
    return InputError(f"{store.uri(shard_key(shard))} is damaged. Delete it, and run again from the original images.")
