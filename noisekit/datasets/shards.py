"""Images in the store: tar files named by their content, apart from any labels.

A few large objects move far faster than many small ones, and a label edit uploads none of them. A shard never
changes: images that are added later get shards of their own.
"""

import io
import shutil
import tarfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from noisekit.data.image_files import Header, inspect
from noisekit.errors import InputError, NoisekitError
from noisekit.files import digest, sha256
from noisekit.storage import documents
from noisekit.storage.folder import FolderStore
from noisekit.storage.store import THREADS, Entry, Store
from noisekit.temporary import scratch_folder
from noisekit.units import in_bytes

SHARD_BYTES = 32 * 2**20  # on average, and at most three times that
SHARD_THREADS = 8
LEAST_SHARE = 0.5  # of a stored shard that a dataset must use. Runs fetch whole shards, so less is packed anew.
SPOOL_BYTES = 2 * 2**30  # of remote images wait on the local disk to be packed. Any more are fetched a second time.


class Member(msgspec.Struct, frozen=True, array_like=True):
    """Where an image file is, and what it holds."""

    sha256: str
    shard: str
    offset: int
    length: int
    stored: Header


class _Index(msgspec.Struct):
    """What a shard holds."""

    size: int
    members: list[Member]


class _KnownHash(NamedTuple):
    version: str
    sha256: str


class _Hashes(msgspec.Struct):
    """Of the files in a remote folder, by name."""

    files: dict[str, _KnownHash]


class File(NamedTuple):
    folder: Store
    name: str
    entry: Entry

    @property
    def uri(self) -> str:
        return self.folder.uri(self.name)

    def read(self) -> bytes:
        return self.folder.get(self.name)


def shard_key(shard: str) -> str:
    return f"images/{shard}.tar"


def index_key(shard: str) -> str:
    return f"images/{shard}.json"


def _hashes_key(folder: Store) -> str:
    return f"sources/{digest(folder.uri())}.json"


def add_images(store: Store, files: Iterable[File], *, write: bool) -> dict[File, Member]:
    """Check and upload the images that the store lacks. Without `write`, only check them."""
    with scratch_folder() as spool, ThreadPoolExecutor(SHARD_THREADS) as pool:
        distinct_files = list(dict.fromkeys(files))
        hashes = _hash_all(store, distinct_files, spool, write)
        file_by_hash = {image_hash: file for file, image_hash in hashes.items()}
        member_by_hash = _stored_members(store, file_by_hash)

        def add_shard(group: list[str]) -> list[Member]:
            shard = digest(group)
            data, members = _pack(shard, {image_hash: file_by_hash[image_hash] for image_hash in group}, spool)
            if write:
                store.put(shard_key(shard), data)
                documents.write(store, index_key(shard), _Index(len(data), members))
            return members

        new = {image_hash: file for image_hash, file in file_by_hash.items() if image_hash not in member_by_hash}
        for members in pool.map(add_shard, _groups(new)):
            member_by_hash |= {member.sha256: member for member in members}
    return {file: member_by_hash[image_hash] for file, image_hash in hashes.items()}


def _stored_members(store: Store, file_by_hash: Mapping[str, File]) -> dict[str, Member]:
    """Where the store has some of these images: in the shards that they would make alone, or else in others."""
    listing = store.list("images")
    own = [digest(group) for group in _groups(file_by_hash)]
    found = {member.sha256: member for members in _contents(store, own, listing) for member in members}
    if len(found) == len(file_by_hash):
        return found

    def wanted(members: list[Member]) -> list[Member]:
        return [member for member in members if member.sha256 in file_by_hash and member.sha256 not in found]

    def share_wanted(members: list[Member]) -> float:
        return sum(member.length for member in wanted(members)) / sum(member.length for member in members)

    others = sorted({name.removesuffix(".tar") for name in listing if name.endswith(".tar")} - set(own))
    for members in sorted(_contents(store, others, listing), key=share_wanted, reverse=True):
        if share_wanted(members) >= LEAST_SHARE:
            found |= {member.sha256: member for member in wanted(members)}
    return found


def _contents(store: Store, shards: list[str], listing: Mapping[str, Entry]) -> list[list[Member]]:
    """Of those shards that are whole, by the store's `listing` of images. The others will be packed again."""

    def members_of(shard: str) -> list[Member]:
        if f"{shard}.json" not in listing or f"{shard}.tar" not in listing:
            return []
        try:
            index = documents.read(store, index_key(shard), _Index)
        except documents.DamagedError:
            return []
        return index.members if index.size == listing[f"{shard}.tar"].size else []

    with ThreadPoolExecutor(THREADS) as pool:
        return list(filter(None, pool.map(members_of, shards)))


def _hash_all(store: Store, files: list[File], spool: Path, write: bool) -> dict[File, str]:
    """Remote files are fetched into `spool` for packing, and their hashes are remembered by version."""
    remote_folders = dict.fromkeys(file.folder for file in files if file.entry.version)
    known = {folder: _known_hashes(store, folder) for folder in remote_folders}
    changed_folders = set()
    fetched_bytes = 0

    def hash_file(file: File) -> str:
        nonlocal fetched_bytes
        if not file.entry.version:
            return sha256(file.read())
        remembered = known[file.folder].get(file.name)
        if remembered and remembered.version == file.entry.version:
            return remembered.sha256
        data = file.read()
        image_hash = sha256(data)
        fetched_bytes += len(data)
        if fetched_bytes <= SPOOL_BYTES:
            FolderStore(spool).put(image_hash, data)
        known[file.folder][file.name] = _KnownHash(file.entry.version, image_hash)
        changed_folders.add(file.folder)
        return image_hash

    with ThreadPoolExecutor(THREADS) as pool:
        hashes = dict(zip(files, pool.map(hash_file, files), strict=True))
    if write:
        for folder in changed_folders:
            documents.write(store, _hashes_key(folder), _Hashes(known[folder]))
    return hashes


def _known_hashes(store: Store, folder: Store) -> dict[str, _KnownHash]:
    key = _hashes_key(folder)
    return documents.read(store, key, _Hashes).files if store.exists(key) else {}


def _groups(file_by_hash: Mapping[str, File]) -> list[list[str]]:
    """The hashes in each shard. They depend on the images alone, so two writers make the same shards."""
    groups: list[list[str]] = [[]]
    filled = 0
    for image_hash, file in sorted(file_by_hash.items()):
        groups[-1].append(image_hash)
        filled += file.entry.size
        draw = int(image_hash[-8:], 16) / 2**32  # its last 32 bits, as a number from 0 to 1
        chance_of_ending = file.entry.size / SHARD_BYTES
        if draw < chance_of_ending or filled > 3 * SHARD_BYTES:
            groups.append([])
            filled = 0
    return [group for group in groups if group]


def _pack(shard: str, file_by_hash: Mapping[str, File], spool: Path) -> tuple[bytes, list[Member]]:
    buffer = io.BytesIO()
    members = []
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for image_hash, file in file_by_hash.items():
            spooled = spool / image_hash
            data = spooled.read_bytes() if spooled.exists() else file.read()
            _require_unchanged(file, data, image_hash)
            offset = buffer.tell() + tarfile.BLOCKSIZE  # past the entry's header
            members.append(Member(image_hash, shard, offset, len(data), inspect(data, file.uri)))
            entry = tarfile.TarInfo(image_hash)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue(), members


def _require_unchanged(file: File, data: bytes, image_hash: str) -> None:
    if sha256(data) != image_hash:
        raise InputError(f"{file.uri} changed while it was being read. Run again once it is still.")


def read_shard(store: Store, shard: str, files: Mapping[Member, File]) -> Iterator[tuple[Member, bytes]]:
    """Its images in one read, or from their own files where the store lacks the shard, as it may in a dry run."""
    packed = store.get(shard_key(shard)) if store.exists(shard_key(shard)) else b""
    for member, file in files.items():
        data = packed[member.offset : member.offset + member.length]
        if sha256(data) != member.sha256:
            data = file.read()
            _require_unchanged(file, data, member.sha256)
        yield member, data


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
    if store.path("") is None:
        _require_room(store, by_shard, scratch)

    def is_whole(shard: str, data: bytes) -> bool:
        return all(
            sha256(data[member.offset : member.offset + member.length]) == member.sha256 for member in by_shard[shard]
        )

    def local_file(shard: str) -> Path:
        copy = scratch / f"{shard}.tar"
        if copy.exists() and is_whole(shard, copy.read_bytes()):
            return copy
        data = store.get(shard_key(shard))
        if not is_whole(shard, data):
            raise _damaged(store, shard)
        if in_place := store.path(shard_key(shard)):
            return in_place
        FolderStore(scratch).put(copy.name, data)
        return copy

    with ThreadPoolExecutor(SHARD_THREADS) as pool:
        return dict(zip(by_shard, pool.map(local_file, by_shard), strict=True))


def packed_bytes(store: Store, shards: Collection[str]) -> int:
    """Of some shards together, which is what a run fetches and keeps on its disk."""
    listing = store.list("images")
    return sum(listing[f"{shard}.tar"].size for shard in shards if f"{shard}.tar" in listing)


def _require_room(store: Store, shards: Collection[str], scratch: Path) -> None:
    lacking = [shard for shard in shards if not (scratch / f"{shard}.tar").exists()]
    if not lacking:
        return
    needed = packed_bytes(store, lacking)
    scratch.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(scratch).free
    if needed > free:
        raise NoisekitError(
            f"The disk is too small: the images take {in_bytes(needed)}, and {scratch.parent} has {in_bytes(free)} "
            "free. Use a machine with a larger disk, or point TMPDIR at one."
        )


def _damaged(store: Store, shard: str) -> InputError:
    return InputError(f"{store.uri(shard_key(shard))} is damaged. Delete it, and run again from the original images.")
