"""Fetching a dataset's images from MinIO, through a proxy on loopback that delays each request."""

import asyncio
import io
import multiprocessing
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import boto3
import numpy as np
import PIL.Image

from benchmarks.measure import Row, ratio
from noisekit.datasets import shards
from noisekit.storage.store import open_store
from tests.support.minio import answers, free_port, minio_server, wait_for

IMAGES = 20_000
DELAY = 0.02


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
        answer, question = await asyncio.open_connection("127.0.0.1", server_port, limit=2**22)
        await asyncio.gather(forward(reader, question, DELAY), forward(answer, writer, 0))

    async def serve() -> None:
        await (await asyncio.start_server(connect, "127.0.0.1", port)).serve_forever()

    asyncio.run(serve())


def run(folder: Path) -> Iterator[Row]:
    pixels = np.random.default_rng(0).integers(0, 255, (60, 80, 3), np.uint8)
    PIL.Image.fromarray(pixels).resize((640, 480), PIL.Image.Resampling.BICUBIC).save(
        jpeg := io.BytesIO(), "JPEG", quality=90
    )
    for name in ("photos", "ours", "peer"):
        (folder / name).mkdir()
    for number in range(IMAGES):  # bytes after a JPEG's end make each file different
        (folder / f"photos/{number}.jpg").write_bytes(jpeg.getvalue() + b"%d" % number)
    with minio_server(folder) as environment:
        os.environ |= environment
        boto3.Session().client("s3").create_bucket(Bucket="bench")
        store, photos = open_store("s3://bench"), open_store(folder / "photos")
        files = [shards.File(photos, name, entry) for name, entry in photos.list().items()]
        members = shards.add_images(store, files, write=True).values()
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda file: store.put(f"loose/{file.name}", file.read()), files))

        ports = free_port(), int(environment["AWS_ENDPOINT_URL"].rpartition(":")[2])
        proxy = multiprocessing.get_context("fork").Process(target=_proxy, args=ports, daemon=True)
        proxy.start()
        try:
            slow = f"http://127.0.0.1:{ports[0]}"
            wait_for(lambda: answers(f"{slow}/minio/health/cluster"), "the proxy")
            started = time.perf_counter()
            shards.stage(open_store("s3://bench", slow), members, folder / "ours")
            ours, client = time.perf_counter() - started, boto3.Session().client("s3", endpoint_url=slow)

            def fetch(file: shards.File) -> None:
                body = client.get_object(Bucket="bench", Key=f"loose/{file.name}")["Body"]
                (folder / "peer" / file.name).write_bytes(body.read())

            started = time.perf_counter()
            with ThreadPoolExecutor(10) as pool:
                list(pool.map(fetch, files))
            peer = time.perf_counter() - started
        finally:
            proxy.kill()
    gigabytes = sum(file.entry.size for file in files) / 1e9
    yield ratio(f"staging {IMAGES:,} images, {gigabytes:.1f} GB, {DELAY * 1000:.0f} ms a request (wall)", ours, peer, 3)
