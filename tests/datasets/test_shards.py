import shutil
from collections import namedtuple

import numpy as np
import PIL.Image
import pytest

from noisekit.datasets import ingest, shards
from noisekit.errors import NoisekitError
from noisekit.storage.store import open_store
from noisekit.sweep.schema import load_sweep
from tests.support.sweeps import write_sweep


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Of about 3 kB each, and about 20 to a shard."""
    monkeypatch.setattr(shards, "SHARD_BYTES", 64_000)
    folder, random = open_store(tmp_path / "pictures"), np.random.default_rng(0)
    folder.path("").mkdir()
    for number in range(303):
        PIL.Image.fromarray(random.integers(0, 255, (32, 32, 3), np.uint8)).save(folder.path(f"{number:03d}.png"))
    return [shards.File(folder, name, entry) for name, entry in sorted(folder.list().items())]


def copies_stored(store):
    """Of images, in all the shards."""
    return sum(store.get(f"images/{name}").count(b"\x89PNG") for name in store.list("images"))


def test_only_new_images_are_stored(store, files):
    first = shards.add_images(store, files[:300], write=True)
    assert len({member.shard for member in first.values()}) > 8
    dry = shards.add_images(store, files, write=False)
    more = shards.add_images(store, files, write=True)
    assert copies_stored(store) == 303 and dry == more == shards.add_images(store, files, write=True)
    assert shards.add_images(store, files[:300], write=True) == first
    assert shards.add_images(store, files[3:], write=True).items() <= more.items() and copies_stored(store) == 303
    assert all(shards.read_member(store, member) == file.read() for file, member in more.items())


@pytest.mark.parametrize("seed", range(3))
def test_any_subset_is_found_again_and_fetches_at_most_twice_itself(tmp_path, files, seed):
    store, random = open_store(tmp_path / "store"), np.random.default_rng(seed)
    for share in random.permutation([0.03, 0.3, 0.5, 0.7, 1]):
        chosen = [file for file in files if random.random() < share]
        members = shards.add_images(store, chosen, write=True)
        assert shards.add_images(store, chosen, write=True) == members
        assert all(shards.read_member(store, member) == file.read() for file, member in members.items())
        used = {member.shard for member in members.values()}
        assert sum(store.get(shards.shard_key(shard)).count(b"\x89PNG") for shard in used) <= 2 * len(chosen)


def test_a_shard_that_was_searched_in_part_is_searched_for_the_rest(tmp_path):
    store = open_store(tmp_path / "store")
    whole = write_sweep(tmp_path / "whole", train=12)
    ingest.resolve(load_sweep(whole, ["dataset.copies=exact"]).dataset, store)
    for sweep in (write_sweep(tmp_path / "part", train=10), whole):
        assert len(ingest.resolve(load_sweep(sweep).dataset, store).shard_names) == 1
    assert len(store.list("images")) == 2


def test_remote_images_beyond_the_spool_are_fetched_again(bucket, files, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SPOOL_BYTES", 10_000)
    remote, store = open_store(bucket), open_store(tmp_path / "store")
    for file in files[:10]:
        remote.put(file.name, file.read())
    fetched, read = [], shards.File.read
    monkeypatch.setattr(shards.File, "read", lambda file: fetched.append(file.name) or read(file))
    members = shards.add_images(store, [shards.File(remote, *item) for item in remote.list().items()], write=True)
    assert len(fetched) == 17 and all(shards.read_member(store, each) == read(file) for file, each in members.items())


def test_a_disk_that_is_too_small_is_named_before_anything_is_fetched(bucket, files, tmp_path, monkeypatch):
    store = open_store(bucket)
    members = shards.add_images(store, files, write=True).values()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(500_000))
    with pytest.raises(NoisekitError, match=r"The disk is too small: the images take 1 MB, and .* has 500 kB free"):
        shards.stage(store, members, tmp_path / "scratch")
    assert not list((tmp_path / "scratch").iterdir())
