from concurrent.futures import ThreadPoolExecutor

import pytest

from noisekit.errors import InputError
from noisekit.storage import documents
from noisekit.storage.store import MissingKeyError, open_store


def test_what_is_put_can_be_read_listed_and_deleted(store):
    for key in ("a/b/é c.txt", "a/d", "ab"):
        store.put(key, b"0123456789")
    assert (store.get("a/d"), store.get("a/d", 2, 3), store.get("a/d", 8)) == (b"0123456789", b"234", b"89")
    assert {key: entry.size for key, entry in store.list("a").items()} == {"b/é c.txt": 10, "d": 10}
    assert [store.exists(key) for key in ("a/d", "a", "a/b")] == [True, False, False]
    store.delete(["a/d", "never/there"])
    assert sorted(store.list()) == ["a/b/é c.txt", "ab"]
    with pytest.raises(MissingKeyError):
        store.get("a/d")


def test_of_racing_creators_one_wins_for_good(store):
    def race(number):
        store.create("done.json", b"%d" % number)
        return store.get("done.json")

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(race, range(24)))) == 1
    assert list(store.list()) == ["done.json"]


def test_a_listing_goes_past_a_thousand_keys(bucket):
    store = open_store(bucket)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: store.put(f"many/{number}", b""), range(1005)))
    assert len(store.list("many")) == 1005


def test_a_missing_bucket_and_wrong_keys_are_the_users_to_mend(bucket, monkeypatch):
    with pytest.raises(InputError, match="no bucket 'absent'"):
        open_store("s3://absent").exists("key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="Check the credentials"):
        open_store(bucket).get("key")


def test_the_store_is_the_option_then_the_variable_then_a_folder_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert open_store().uri() == str(tmp_path / "noisekit-store")
    monkeypatch.setenv("NOISEKIT_STORE", "s3://bucket/team/")
    assert (open_store().uri("k"), open_store("own").uri()) == ("s3://bucket/team/k", str(tmp_path / "own"))
    with pytest.raises(InputError, match="s3://BUCKET"):
        open_store("gs://bucket")


def test_a_newer_format_is_refused(tmp_path):
    store = open_store(tmp_path)
    store.put("a.json", b'{"format": 99}')
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        documents.read(store, "a.json", dict)
