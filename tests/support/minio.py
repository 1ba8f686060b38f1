"""A real MinIO server on the loopback interface."""

import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

from tests.support.conda import programs

KEY, SECRET = "noisekit-test", "noisekit-test-secret"
PACKAGE = "minio-server=2025.01.20.14.49.07"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=60, interval=0.1):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(interval)
    return value


def answers(url, **options):
    try:
        with urllib.request.urlopen(url, timeout=2, **options):
            return True
    except OSError:
        return False


@contextmanager
def running(command, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait(30)


@contextmanager
def minio_server(folder):
    """Yields the variables that point boto3 at it."""
    address = f"127.0.0.1:{free_port()}"
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder), "PATH": os.environ["PATH"]}
    settings |= dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    command = [programs(PACKAGE) / "minio", "server", "--address", address, folder / "minio"]
    with running(command, folder / "minio.log", env=settings):
        wait_for(lambda: answers(f"http://{address}/minio/health/cluster"), "MinIO to start")
        yield {"AWS_ENDPOINT_URL": f"http://{address}", "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
