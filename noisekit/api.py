"""The command line's verbs, for Python. Each returns what its command prints with `--json`.

They raise `noisekit.errors.InputError` where the input is wrong, and log repairs to the `noisekit` logger.
Each imports only what it needs, so that the command line starts quickly.
"""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from noisekit.errors import InputError
from noisekit.sweep import CHECKPOINT_SECONDS

if TYPE_CHECKING:
    from noisekit.data.coco import CocoFile
    from noisekit.evaluate import Scores
    from noisekit.sweep.local import Watcher
    from noisekit.sweep.summary import Preview, Summary

log = logging.getLogger("noisekit")


def run(
    sweep: str | Path,
    *,
    store: str | Path | None = None,
    overrides: Iterable[str] = (),
    jobs: int | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    watcher: Watcher | None = None,
) -> Summary:
    """Train what the store lacks, then fit and report. Runs that failed are listed under `missing`."""
    from noisekit.pipelines.builtin import find_sweep
    from noisekit.store import open_store
    from noisekit.sweep import local

    found = find_sweep(sweep, overrides)
    return local.run_here(found, open_store(store), jobs, checkpoint_seconds, watcher or local.Watcher())


def dry_run(sweep: str | Path, *, store: str | Path | None = None, overrides: Iterable[str] = ()) -> Preview:
    """Check a sweep and its data, and list its runs and what each still needs. Writes nothing."""
    from noisekit.pipelines.builtin import find_sweep
    from noisekit.store import open_store
    from noisekit.sweep import local

    return local.preview(*local.plan_here(find_sweep(sweep, overrides), open_store(store), write=False))


def noise(source: str | Path, target: str | Path, *, noise: str, level: float, seed: int = 0) -> dict[str, Any]:
    """Write a noised copy of a COCO file, with its order, ids and extra keys."""
    from noisekit.data.coco import rewrite_coco
    from noisekit.files import writing_output
    from noisekit.noise import Draws, noise_named, noised_chunks

    chosen = noise_named(noise)(level)
    with writing_output(Path(target), Path(source)) as output:
        file = _read(source)
        rewrite_coco(file, noised_chunks(chosen, file.labels, Draws(seed)), output)
    return {"objects": len(file.records), "noised": int((~file.labels.crowd).sum()) if level else 0}


def eval(truth: str | Path, results: str | Path) -> Scores:
    """COCO's scores for a results file."""
    from noisekit.data.detections import read_results
    from noisekit.evaluate import score

    file = _read(truth)
    if file.labels.crowd.all():
        raise InputError(f"{truth}: there are no objects to score against.")
    return score(file.labels, read_results(Path(results), file))


def _read(path: str | Path) -> CocoFile:
    from noisekit.data.coco import read_coco

    file = read_coco(Path(path))
    for what, count in file.repairs.items():
        log.warning("%s: %s: %d", path, what, count)
    return file
