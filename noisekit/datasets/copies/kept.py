"""The search by look, with its work kept in the store: a signature for each image, and each search's answer.

So a later plan decodes only the shards that are new, and with the same images does nothing at all.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from noisekit import identity
from noisekit.data.image_files import decode_small
from noisekit.data.polygons import Ints
from noisekit.datasets import shards
from noisekit.datasets.copies import search
from noisekit.datasets.copies.signatures import SIDE, Signature, signature_of
from noisekit.datasets.shards import File, Member
from noisekit.storage import documents
from noisekit.storage.store import Store

VERSION = 1  # raise it when signatures or verdicts change
THREADS = 4  # more would only wait for the interpreter's lock


class _Signatures(msgspec.Struct):
    by_hash: dict[str, Signature]  # those of one shard's images that some dataset has used


class _Answer(msgspec.Struct):
    numbers: list[int]


def signatures_key(shard: str) -> str:
    return f"copies/{VERSION}/signatures/{shard}.json"


class Looks:
    """Images go by their SHA-256. Without `write`, the store is left as it was."""

    def __init__(self, store: Store, members: Mapping[File, Member], *, write: bool) -> None:
        self.store = store
        self.write = write
        self.shard_of = {member.sha256: member.shard for member in members.values()}
        self.files: dict[str, dict[Member, File]] = {}  # by shard
        for file, member in members.items():
            self.files.setdefault(member.shard, {})[member] = file
        self.signatures: dict[str, Signature] = {}

    def join_copies(self, hashes: Sequence[str], groups: Ints) -> Ints:
        question = identity.copy_search("within", hashes, groups.tolist())
        return self._answer(question, lambda: search.join_copies(self._signatures(hashes), groups))

    def copies_between(self, first: Sequence[str], second: Sequence[str]) -> Ints:
        question = identity.copy_search("between", first, second)
        pairs = self._answer(question, lambda: search.copies_between(self._signatures(first), self._signatures(second)))
        return pairs.reshape(-1, 2)

    def _answer(self, question: str, work_out: Callable[[], Ints]) -> Ints:
        key = f"copies/{VERSION}/searches/{question}.json"
        if self.store.exists(key):
            return np.array(documents.read(self.store, key, _Answer).numbers, np.int64)
        numbers = work_out().ravel()
        if self.write:
            documents.write(self.store, key, _Answer(numbers.tolist()))
        return numbers

    def _signatures(self, hashes: Sequence[str]) -> list[Signature]:
        lacking = {self.shard_of[content] for content in hashes if content not in self.signatures}
        with ThreadPoolExecutor(THREADS) as pool:
            for by_hash in pool.map(self._of_shard, lacking):
                self.signatures |= by_hash
        return [self.signatures[content] for content in hashes]

    def _of_shard(self, shard: str) -> dict[str, Signature]:
        key = signatures_key(shard)
        by_hash = documents.read(self.store, key, _Signatures).by_hash if self.store.exists(key) else {}
        lacking = {member: file for member, file in self.files[shard].items() if member.sha256 not in by_hash}
        if not lacking:
            return by_hash
        contents = shards.read_shard(self.store, shard, lacking)
        by_hash |= {member.sha256: signature_of(decode_small(data, SIDE)) for member, data in contents}
        if self.write:
            documents.write(self.store, key, _Signatures(by_hash))
        return by_hash
