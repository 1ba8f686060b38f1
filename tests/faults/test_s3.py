"""What S3 does to a client on a bad day, between it and a real S3 server."""

import os
import ssl
import subprocess
import time

import boto3
import botocore.exceptions
import pytest

from noisekit.datasets.dataset import Dataset
from noisekit.errors import NoisekitError
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.schema import load_sweep
from tests.support.conda import programs
from tests.support.proxy import faulty_proxy
from tests.support.sweeps import noisekit, write_sweep

DATA = os.urandom(300_000)


def first(count, method, fate):
    """The first few requests of a kind meet a fate. The list holds what is left to happen."""
    left = [fate] * count
    return left, lambda own, path: left.pop() if left and own == method else None


@pytest.mark.parametrize(
    ("method", "fate"),
    [
        *((method, fate) for method in ("GET", "PUT") for fate in ("drop", "throttle")),
        ("GET", "cut download"),
        ("GET", "flip a bit"),
        ("PUT", "cut upload"),
        ("PUT", "lose answer"),
    ],
)
def test_a_passing_fault_is_ridden_out(bucket, proxy, method, fate):
    store = open_store(bucket, proxy.url)
    left, proxy.fate = first(2, method, fate)
    store.create("key", DATA)
    assert store.get("key") == DATA == open_store(bucket).get("key") and not left


def test_an_upload_that_never_ends_leaves_nothing(bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    proxy.fate = lambda method, path: "cut upload"
    with pytest.raises(NoisekitError, match=f"{bucket}/key"):
        open_store(bucket, proxy.url).put("key", DATA)
    assert not open_store(bucket).list()


def test_images_are_staged_whole_through_an_outage_and_cut_transfers(bucket, proxy, tmp_path):
    plan, dataset = prepare(load_sweep(write_sweep(tmp_path)), open_store(bucket), write=True)
    through, back_at = Dataset.open(open_store(bucket, proxy.url), plan.dataset), time.monotonic() + 2
    left, cut = first(3, "GET", "cut download")
    proxy.fate = lambda method, path: "drop" if time.monotonic() < back_at else cut(method, path)
    for shard, path in through.stage(["train"], tmp_path / "scratch").items():
        assert path.read_bytes() == dataset.store.get(f"images/{shard}.tar")
    assert not left


@pytest.mark.parametrize(
    ("fate", "cause"), [("drop", "Connection was closed"), ("throttle", "SlowDown"), ("expired", "have expired")]
)
def test_a_lasting_fault_stops_with_its_cause_and_may_be_retried(bucket, proxy, fate, cause):
    proxy.fate = lambda method, path: fate
    environment = os.environ | {"AWS_ENDPOINT_URL": proxy.url, "AWS_MAX_ATTEMPTS": "2"}
    assert cause in noisekit("step", "execute", "plan.json", 0, "--store", bucket, env=environment, status=1).stderr


def test_tls_works_with_a_server_that_refuses_trailing_checksums_and_uploads_are_still_checked(
    bucket, tmp_path, monkeypatch
):
    pem, subject = tmp_path / "server.pem", ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [programs("openssl") / "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*command, "-keyout", pem, "-out", pem], check=True, capture_output=True, timeout=60)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
    monkeypatch.setenv("AWS_CA_BUNDLE", str(pem))
    with faulty_proxy(os.environ["AWS_ENDPOINT_URL"], tls) as proxy:
        with pytest.raises(botocore.exceptions.ClientError, match="SignatureDoesNotMatch"):
            boto3.Session().client("s3", endpoint_url=proxy.url).put_object(Bucket=bucket[5:], Key="k", Body=b"1")
        store = open_store(bucket, proxy.url)
        store.require_safe_commits()
        store.put("key", DATA)
        assert store.get("key") == DATA
        proxy.fate = lambda method, path: "spoil upload"
        with pytest.raises(NoisekitError, match="BadDigest"):
            store.put("spoilt", DATA)
    assert list(open_store(bucket).list()) == ["key"]
