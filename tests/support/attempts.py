"""Attempts at a run in processes of their own, which start at once since they are forked with torch loaded."""

import multiprocessing
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

from noisekit.storage.store import open_store
from noisekit.sweep.plan import load_plan
from noisekit.sweep.run.attempt import Context
from noisekit.sweep.run.execute import execute
from noisekit.sweep.run_folder import RunFolder
from tests.support.progress import OnUpdate

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["noisekit.trainers.mmdet.training", "noisekit.trainers.mmdet.predict", "noisekit.sweep.run.execute", "boto3"]
)


def _attempt(environment, uri, key, scratch, checkpoint_seconds, step):
    def progress(phase, done, total):
        step.value = done if phase == "train" else step.value

    os.environ |= environment
    plan = load_plan(store := open_store(uri), key)
    execute(
        RunFolder(store, plan, plan.runs[0]),
        Context(scratch=Path(scratch), threads=1, checkpoint_seconds=checkpoint_seconds, progress=OnUpdate(progress)),
    )


@contextmanager
def attempt(store, plan, checkpoint_seconds=600, **environment):
    """The process, whose `step.value` follows its training."""
    with tempfile.TemporaryDirectory() as scratch:
        step = FORKS.RawValue("i", -1)
        arguments = os.environ | environment, store.uri(), plan.key, scratch, checkpoint_seconds, step
        process = FORKS.Process(target=_attempt, args=arguments)
        process.start()
        process.step = step
        try:
            yield process
        finally:
            process.kill()
            process.join(30)
