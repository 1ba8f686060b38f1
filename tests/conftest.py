import os
import secrets
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import noisekit.trainers.mmdet  # noqa: F401  (gives mmcv its operators before a test imports mmdet)
from noisekit.data.coco import read_coco
from noisekit.data.image_files import PackedImage, Split
from noisekit.datasets.shapes import write_shapes
from tests.support.s3 import s3_server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# No test may reach a real account, cluster or store.
for name in [name for name in os.environ if name.startswith(("AWS_", "NOISEKIT_")) and "_TEST_" not in name]:
    del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "KUBECONFIG": os.devnull,
    "OMP_NUM_THREADS": "1",
}


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("NOISEKIT_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public datasets that docs/development.md lists; set NOISEKIT_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture
def bucket(s3, monkeypatch):
    """The URI of a new bucket on a real S3 server."""
    import boto3

    for name, value in s3.items():
        monkeypatch.setenv(name, value)
    name = f"test-{secrets.token_hex(4)}"
    boto3.Session().client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path):
    from noisekit.storage.store import open_store

    return open_store(
        tmp_path / "store" if request.param == "folder" else request.getfixturevalue("bucket") + "/in/here"
    )


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    write_shapes(folder, "train", 6, seed=0)
    labels = read_coco(folder / "train.json").labels
    paths = [folder / "train" / image.file_name for image in labels.images]
    return Split(labels, [PackedImage(path, 0, path.stat().st_size) for path in paths])
