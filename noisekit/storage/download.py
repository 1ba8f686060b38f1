"""Fetching many files over HTTP, in parallel, in a way that survives breaks."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from pathlib import Path

import requests

from noisekit.errors import InputError, NoisekitError
from noisekit.progress import SILENT, Progress

THREADS = 16
ATTEMPTS = 5  # in a row that bring no new bytes, or that end in a file that fails its check
TIMEOUT = 30  # seconds
PAUSE = 0.5  # seconds before the first retry; it doubles
BLOCK_BYTES = 2**14
REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)  # asking again will not help

Check = Callable[[Path], object]  # raises InputError if a file is not as it should be


def download(files: Mapping[str, Path], check: Check, progress: Progress = SILENT) -> None:
    """Fetch each URL to its path. A file gets its name only once it passes `check`, so what is there is done."""
    todo = {url: path for url, path in files.items() if not path.exists()}
    per_thread = threading.local()
    failures: list[NoisekitError] = []

    def fetch(url: str) -> None:
        if len(failures) >= THREADS:  # the server is gone, not just a file
            return
        if not hasattr(per_thread, "session"):
            per_thread.session = requests.Session()
        try:
            _fetch(per_thread.session, url, todo[url], check)
        except NoisekitError as error:
            failures.append(error)

    pool = ThreadPoolExecutor(THREADS)
    try:
        done = len(files) - len(todo)
        for _ in pool.map(fetch, todo):
            done += 1
            progress.update("download", done, len(files))
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:
        left = sum(not path.exists() for path in todo.values())
        raise NoisekitError(f"{left} of {len(files)} files are still missing. {failures[0]} Run again to go on.")


def _fetch(session: requests.Session, url: str, path: Path, check: Check) -> None:
    partial = path.with_name(f"{path.name}.part")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
    failed = 0
    most_bytes = 0
    while True:
        try:
            _append(session, url, partial)
            check(partial)
            partial.replace(path)
            return
        except InputError:
            partial.write_bytes(b"")
            cause = "what it sent is corrupt"
        except requests.RequestException as error:
            status = error.response.status_code if error.response is not None else None
            cause = f"HTTP {status}" if status else type(error).__name__
            if status in REFUSALS:
                failed += ATTEMPTS
        size = partial.stat().st_size
        if size > most_bytes:  # an attempt that got further is no failure
            most_bytes = size
            continue
        failed += 1
        if failed >= ATTEMPTS:
            raise NoisekitError(f"{url}: {cause}.")
        time.sleep(PAUSE * 2 ** (failed - 1))


def _append(session: requests.Session, url: str, partial: Path) -> None:
    """Fetch the rest of a file, or all of it if the server cannot send a part."""
    headers = {"Accept-Encoding": "identity"}
    if size := partial.stat().st_size:
        headers["Range"] = f"bytes={size}-"
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:  # there is nothing after what we have
            return
        response.raise_for_status()
        mode = "ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb"
        with partial.open(mode) as file:
            for block in response.iter_content(BLOCK_BYTES):
                file.write(block)
