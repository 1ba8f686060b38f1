"""Machines that are not like the developers': other file systems, shared cores, a scheduler's signals."""

import errno
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from noisekit import api
from noisekit.errors import InputError
from noisekit.storage.store import open_store
from tests.support.processes import wait_for
from tests.support.sweeps import NOISEKIT, noisekit, noisekit_json, write_sweep

BRIEF = {"name": "tiny", "image_size": 64, "iterations": 2, "batch_size": 2}


def starting_with(folder, code):
    """An environment in which every Python process first runs some code."""
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(code)
    return os.environ | {"PYTHONPATH": str(folder / "site")}


def refuse(*arguments):
    raise OSError(errno.EPERM, "Operation not permitted")


def test_without_hard_links_the_first_writer_still_wins(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "link", refuse)
    store = open_store(tmp_path)

    def race(key, number):
        store.create(key, b"%d" % number * 1000)
        return store.get(key)

    with ThreadPoolExecutor(8) as pool:
        for key in map(str, range(30)):
            assert len(set(pool.map(race, [key] * 8, range(8)))) == 1
    assert sorted(store.list()) == sorted(map(str, range(30)))
    store.delete(["0"])
    (tmp_path / "1").unlink()
    assert race("0", 9) == race("1", 9) == b"9" * 1000


@pytest.mark.slow
def test_a_sweep_runs_without_hard_links(tmp_path):
    no_links = "import os\ndef link(*_, **__): raise OSError(95, 'Operation not supported')\nos.link = link"
    sweep = write_sweep(tmp_path, levels=[0], recipe=BRIEF)
    summary = noisekit_json("run", sweep, "--store", tmp_path / "store", env=starting_with(tmp_path, no_links))
    assert len(summary["runs"]) == 1


def test_a_folder_that_cannot_commit_at_all_is_refused_before_any_training(tmp_path, monkeypatch):
    sweep = write_sweep(tmp_path)
    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(Path, "rename", refuse)
    with pytest.raises(InputError, match="cannot hold a store"):
        api.run(sweep, store=tmp_path / "store")
    assert not open_store(tmp_path / "store").list()


FLAKY = """
import os, sys
if "noisekit.sweep.run.worker" in sys.orig_argv:
    import pickle, random
    def seed(*_, real=random.seed):
        with open({log!r}, "a") as log:
            is_failing = log.tell() < {failures}
            log.write("x" * is_failing)
        return pickle.loads(b"") if is_failing else real(*_)
    random.seed = seed
"""


@pytest.mark.slow
@pytest.mark.parametrize("failures", [1, 99])
def test_a_local_run_retries_a_passing_failure_and_says_where_it_arose(tmp_path, failures):
    environment = starting_with(tmp_path, FLAKY.format(log=str(tmp_path / "log"), failures=failures))
    command = ["run", write_sweep(tmp_path, levels=[0], recipe=BRIEF), "--store", tmp_path / "store", "--json"]
    done = subprocess.run([*NOISEKIT, *command], env=environment, capture_output=True, text=True, timeout=400)
    assert "trying again after: EOFError: Ran out of input (in seed at sitecustomize.py:" in done.stderr
    assert ", called from " in done.stderr
    assert (done.returncode, len(json.loads(done.stdout)["runs"])) == ((0, 1) if failures == 1 else (1, 0))
    assert (tmp_path / "log").stat().st_size == min(failures, 3)


@pytest.mark.slow
def test_a_half_written_cache_of_yapf_stops_no_run(tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    subprocess.run([sys.executable, "-c", "import yapf"], env=environment, check=True, timeout=100)
    caches = list((tmp_path / "cache").rglob("*.pickle"))
    for path in caches:
        path.write_bytes(b"")
    plan = noisekit("step", "plan", write_sweep(tmp_path, recipe=BRIEF), "--store", tmp_path / "store").stdout.strip()
    assert caches and noisekit("step", "execute", plan, 0, "--store", tmp_path / "store", env=environment).stdout


@pytest.mark.slow
def test_the_threads_that_a_user_asks_for_are_the_ones_used(tmp_path):
    command = ["run", write_sweep(tmp_path, levels=[0], recipe=BRIEF), "--store", tmp_path / "store", "--jobs", 1]
    noisekit(*command, env=os.environ | {"OMP_NUM_THREADS": "1"})
    (record,) = (tmp_path / "store").glob("runs/*/*/run.json")
    assert json.loads(record.read_text())["threads"] == 1


WITH_LOADERS = """
from noisekit import cli
from noisekit.trainers import loaders
loaders.count_for = lambda device: 2  # as on a GPU
cli.main()
"""


def signal_everything(process, number):
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.send_signal(number)


@pytest.mark.slow
@pytest.mark.parametrize(("verb", "status"), [("execute", 75), ("run", 130)])
def test_a_sigterm_to_every_process_saves_a_checkpoint(tmp_path, verb, status):
    sweep = write_sweep(tmp_path, levels=[0], recipe=BRIEF | {"iterations": 5000})
    store = ["--store", tmp_path / "store", "--checkpoint-seconds", "3"]
    command = [*NOISEKIT, "run", sweep, *store]
    if verb == "execute":
        plan = noisekit("step", "plan", sweep, *store[:2]).stdout.strip()
        command = [sys.executable, "-c", WITH_LOADERS, "step", "execute", plan, "0", *store]

    def saved_step():
        return max((int(path.name.split("-")[1]) for path in tmp_path.glob("store/runs/*/*/checkpoint-*")), default=0)

    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": str(tmp_path)})
    try:
        before = wait_for(saved_step, "a checkpoint", 200)
        children = process.children(recursive=True)
        assert len(children) == (2 if verb == "execute" else 1)
        for _ in range(2):  # as when make or `timeout` passes it on too
            signal_everything(process, signal.SIGTERM)
            with suppress(psutil.TimeoutExpired):
                process.wait(0.02)
        errors = process.communicate(timeout=100)[1]
    finally:
        with suppress(psutil.NoSuchProcess):
            signal_everything(process, signal.SIGKILL)
    assert (process.returncode, "Traceback" in errors) == (status, False), errors
    assert saved_step() > before
    assert not psutil.wait_procs(children, timeout=10)[1] and not list(tmp_path.rglob(".*"))


KILLED_WRITER = """
import os, sys
from noisekit.storage.store import open_store
from noisekit.temporary import scratch_folder
os.fsync = lambda _: os.kill(os.getpid(), 9)
with scratch_folder():
    open_store(sys.argv[1]).put("runs/0a/attempt-1/checkpoint", b"half")
"""


def test_the_next_plan_removes_what_a_killed_run_left(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / "store"], env=environment, timeout=100)
    assert len(list(tmp_path.rglob(".*"))) == 2
    noisekit("step", "plan", write_sweep(tmp_path), "--store", tmp_path / "store", env=environment)
    assert not list(tmp_path.rglob(".*"))
