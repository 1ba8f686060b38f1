"""Fetching many files over HTTP, in parallel, in a way that survives breaks."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from noisekit.errors import InputError, NoisekitError
from noisekit.progress import SILENT, Progress

THREADS = 16
ATTEMPTS = 5  # in a row that bring no new bytes, or that end in a file that fails its check
TIMEOUT = 30
PAUSE = 0.5  # seconds before the first retry; it doubles

Check = Callable[[Path], object]  # raises InputError if a file is not as it should be


def download(files: Mapping[str, Path], check: Check, progress: Progress = SILENT) -> None:
    """Fetch each URL to its path. A file gets its name only once it passes `check`, so what is there is done."""
    todo = {url: path for url, path in files.items() if not path.exists()}
    local = threading.local()
    failures: list[NoisekitError] = []

    def fetch(url: str) -> None:
        if len(failures) >= THREADS:  # the server is gone, not just a file
            return
        if not hasattr(local, "session"):
            local.session = requests.Session()
        try:
            _fetch(local.session, url, todo[url], check)
        except NoisekitError as error:
            failures.append(error)

    pool = ThreadPoolExecutor(THREADS)
    try:
        for done, _ in enumerate(pool.map(fetch, todo), len(files) - len(todo) + 1):
            progress.update("download", done, len(files))
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:
        left = sum(not path.exists() for path in todo.values())
        raise NoisekitError(f"{left} of {len(files)} files are still missing. {failures[0]} Run again to go on.")


def _fetch(session: requests.Session, url: str, path: Path, check: Check) -> None:
    partial, failed, furthest = path.with_name(f"{path.name}.part"), 0, 0
    path.parent.mkdir(parents=True, exist_ok=True)
    partial.touch()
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
            failed += ATTEMPTS * (status in (401, 403, 404))
        if (size := partial.stat().st_size) > furthest:
            furthest = size
        elif (failed := failed + 1) >= ATTEMPTS:
            raise NoisekitError(f"{url}: {cause}.")
        else:
            time.sleep(PAUSE * 2 ** (failed - 1))


def _append(session: requests.Session, url: str, partial: Path) -> None:
    have = partial.stat().st_size
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with session.get(url, headers=headers, stream=True, timeout=TIMEOUT) as response:
        if response.status_code == 416:  # there is nothing after what we have
            return
        response.raise_for_status()
        with partial.open("ab" if response.status_code == 206 else "wb") as file:
            for block in response.iter_content(2**14):
                file.write(block)
