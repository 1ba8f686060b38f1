"""Fetching a dataset's images from an S3 server, through a proxy on loopback that delays each request."""

import asyncio
import io
import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import numpy as np
import PIL.Image

from benchmarks.measure import Row, ratio
from noisekit.datasets import shards
from noisekit.storage.store import open_store
from tests.support.processes import answers, free_port, wait_for
from tests.support.s3 import HEALTH, s3_server

IMAGES = 20_000
DELAY = 0.02  # seconds a request
PEER_THREADS = 10


def _proxy(port: int, server_port: int) -> None:
    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
        with suppress(ConnectionError):
            while data := await reader.read(2**20):
                if delay:  # a GET is one read
                    await asyncio.sleep(delay)
                writer.write(data)
                await writer.drain()
        writer.close()

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server_port, limit=2**22)
        await asyncio.gather(forward(reader, to_server, DELAY), forward(from_server, writer, 0))

    async def serve() -> None:
        await (await asyncio.start_server(connect, "127.0.0.1", port)).serve_forever()

    asyncio.run(serve())


@contextmanager
def _slowed(endpoint: str) -> Iterator[str]:
    """The address of a proxy for `endpoint`."""
    port = free_port()
    server_port = int(endpoint.rpartition(":")[2])
    proxy = multiprocessing.get_context("fork").Process(target=_proxy, args=(port, server_port), daemon=True)
    proxy.start()
    try:
        address = f"http://127.0.0.1:{port}"
        wait_for(lambda: answers(f"{address}{HEALTH}"), "the proxy")
        yield address
    finally:
        proxy.kill()


def _write_images(folder: Path) -> None:
    pixels = np.random.default_rng(0).integers(0, 255, (60, 80, 3), np.uint8)
    image = PIL.Image.fromarray(pixels).resize((640, 480), PIL.Image.Resampling.BICUBIC)
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG", quality=90)
    for number in range(IMAGES):  # bytes after a JPEG's end make each file different
        (folder / f"{number}.jpg").write_bytes(jpeg.getvalue() + b"%d" % number)


def _peer_seconds(endpoint: str, files: list[shards.File], folder: Path) -> float:
    """With a request for each image."""
    client = boto3.Session().client("s3", endpoint_url=endpoint)

    def fetch(file: shards.File) -> None:
        body = client.get_object(Bucket="bench", Key=f"loose/{file.name}")["Body"]
        (folder / file.name).write_bytes(body.read())

    started = time.perf_counter()
    with ThreadPoolExecutor(PEER_THREADS) as pool:
        list(pool.map(fetch, files))
    return time.perf_counter() - started


def run(folder: Path) -> Iterator[Row]:
    for name in ("images", "ours", "peer"):
        (folder / name).mkdir()
    _write_images(folder / "images")
    with s3_server(folder) as environment:
        os.environ |= environment
        boto3.Session().client("s3").create_bucket(Bucket="bench")
        store = open_store("s3://bench")
        source = open_store(folder / "images")
        files = [shards.File(source, name, entry) for name, entry in source.list().items()]
        members = shards.add_images(store, files, write=True).values()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda file: store.put(f"loose/{file.name}", file.read()), files))

        with _slowed(environment["AWS_ENDPOINT_URL"]) as endpoint:
            started = time.perf_counter()
            shards.stage(open_store("s3://bench", endpoint), members, folder / "ours")
            ours = time.perf_counter() - started
            peer = _peer_seconds(endpoint, files, folder / "peer")
    gigabytes = sum(file.entry.size for file in files) / 1e9
    yield ratio(f"staging {IMAGES:,} images, {gigabytes:.1f} GB, {DELAY * 1000:.0f} ms a request (wall)", ours, peer, 3)
