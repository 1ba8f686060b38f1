"""Runs that are killed, frozen and raced, with real training against a real S3 server."""

import os
import random
import signal
import subprocess
import time

import pytest

from noisekit import api
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.run_folder import RunFolder
from noisekit.sweep.schema import load_sweep
from tests.support.attempts import attempt
from tests.support.processes import wait_for
from tests.support.sweeps import NOISEKIT, write_sweep

pytestmark = pytest.mark.slow

STEPS = 40
SWEEP = {"levels": [0], "recipe": {"name": "tiny", "image_size": 64, "iterations": STEPS, "batch_size": 2}}


def planned(sweep, store):
    plan = prepare(load_sweep(sweep), store)[0]
    return RunFolder(store, plan, plan.runs[0])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The sweep file, and its run when nothing goes wrong."""
    sweep = write_sweep(tmp_path_factory.mktemp("data"), **SWEEP)
    folder = planned(sweep, open_store(sweep.parent / "store"))
    with attempt(folder.store, folder.plan) as process:
        process.join(300)
    return sweep, folder


def assert_same_result(folder, unbroken):
    assert folder.read("weights.safetensors") == unbroken.read("weights.safetensors")
    for name in (folder.predictions, folder.scores()):
        assert folder.store.get(folder.key(name)) == unbroken.store.get(unbroken.key(name))
    assert len({name.partition("/")[0] for name in folder.names() if name.startswith("attempt-")}) == 1


def test_after_twenty_kills_the_result_is_an_unbroken_runs(unbroken, bucket, proxy):
    folder, chance = planned(unbroken[0], open_store(bucket)), random.Random(0)
    moments = sorted(chance.sample(range(STEPS - 12), 11))  # steps; a name is the middle of that file's upload
    for _ in range(3):
        moments.insert(chance.randrange(2, 9), "checkpoint")
    moments += ["weights.safetensors", "train.json", "run.json", "done.json", "predictions", "metrics"]
    assert len(moments) == 20

    for number, moment in enumerate(moments):
        if number == 15:  # the attempt before it got to the end, and so has left checkpoints
            newest = max((name for name in folder.names() if "checkpoint" in name), key=lambda name: name.split("/")[1])
            folder.store.put(folder.key(newest), folder.store.get(folder.key(newest))[:-1000])
        seconds = 0.3
        with attempt(folder.store, folder.plan, seconds, AWS_ENDPOINT_URL=proxy.url) as process:
            proxy.fate = lambda method, path, moment=moment: method == "PUT" and f"/{moment}" in path and process.kill
            if isinstance(moment, int):
                proxy.fate = lambda method, path: None
                wait_for(lambda moment=moment: process.step.value >= moment, f"step {moment}", 120, 0.005)
                time.sleep(chance.uniform(0, 0.1))
                process.kill()
            process.join(120)
            assert process.exitcode == -signal.SIGKILL, moment

    assert not api.run(unbroken[0], store=bucket)["missing"]
    assert folder.record().resumed_from > 0
    assert_same_result(folder, unbroken[1])


def test_an_attempt_that_was_given_up_for_dead_writes_late_and_changes_nothing(unbroken, bucket):
    folder = planned(unbroken[0], open_store(bucket))
    with attempt(folder.store, folder.plan, 1) as late:
        wait_for(lambda: folder.state().needs == "resume", "a checkpoint", 120)
        os.kill(late.pid, signal.SIGSTOP)
        with attempt(folder.store, folder.plan) as retry:
            retry.join(200)
        done = folder.store.get(folder.key("done.json"))
        os.kill(late.pid, signal.SIGCONT)
        late.join(200)
        assert (retry.exitcode, late.exitcode) == (0, 0)
    assert folder.store.get(folder.key("done.json")) == done
    assert_same_result(folder, unbroken[1])


def test_two_sweeps_race_for_one_run(unbroken, bucket):
    command = [*NOISEKIT, "run", unbroken[0], "--store", bucket, "--json", "--checkpoint-seconds", "2"]
    one_core = sorted(os.sched_getaffinity(0))[:1]
    racers = [
        subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=lambda: os.sched_setaffinity(0, one_core))
        for _ in range(2)
    ]
    try:
        first, second = (racer.communicate(timeout=400)[0] for racer in racers)
    finally:
        for racer in racers:
            racer.kill()
    assert [racer.returncode for racer in racers] == [0, 0] and first == second
    assert_same_result(planned(unbroken[0], open_store(bucket)), unbroken[1])
