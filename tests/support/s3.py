"""A real S3 server on the loopback interface: Versity's gateway, in the version that the `local` overlay runs."""

import re
from contextlib import contextmanager
from pathlib import Path

from tests.support.go import built
from tests.support.processes import answers, free_port, running, wait_for

KEY, SECRET = "noisekit-test", "noisekit-test-secret"
MANIFEST = Path(__file__).parents[2] / "k8s/overlays/local/s3.yaml"
HEALTH = "/health"


def server_folder():
    version = re.search(r"versity/versitygw:(v[\d.]+)", MANIFEST.read_text())[1]
    return built("github.com/versity/versitygw", version, ["versitygw"])


@contextmanager
def s3_server(folder):
    """Yields the variables that point boto3 at it."""
    address = f"127.0.0.1:{free_port()}"
    (buckets := folder / "buckets").mkdir()
    command = [server_folder() / "versitygw", "--port", address, "--health", HEALTH, "--quiet", "posix", buckets]
    with running(command, folder / "s3.log", env={"ROOT_ACCESS_KEY": KEY, "ROOT_SECRET_KEY": SECRET}):
        wait_for(lambda: answers(f"http://{address}{HEALTH}"), "the S3 server to start")
        yield {"AWS_ENDPOINT_URL": f"http://{address}", "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
