"""Attempts, checkpoints and commits in a run's folder."""

import io
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from noisekit.errors import InputError
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.run import pool
from noisekit.sweep.run_folder import RunFolder, State, new_attempt
from noisekit.sweep.schema import load_sweep
from tests.support.sweeps import write_sweep


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    sweep = write_sweep(tmp_path_factory.mktemp("data"), levels=[0, 1, 2, 3])
    return prepare(load_sweep(sweep), open_store(sweep.parent / "unused"), write=False)[0]


@pytest.fixture
def folder(store, plan):
    return RunFolder(store, plan, plan.runs[0])


def test_two_checkpoints_are_kept_and_a_damaged_one_is_passed_over(folder):
    for step in (10, 20, 30):
        folder.save_checkpoint(new_attempt(), step, b"at %d" % step, previous_step=step - 10)
    assert (len(folder.names()), folder.state(), folder.latest_checkpoint()) == (2, ("resume", 30), (30, b"at 30"))
    folder.store.put(folder.key(folder.names()[-1]), b"at 3")
    assert folder.latest_checkpoint() == (20, b"at 20")


def test_the_first_commit_wins_and_a_late_attempt_changes_nothing(folder):
    late, early = new_attempt(), new_attempt()
    folder.save_checkpoint(early, 5, b"state", 0)
    assert folder.commit(early, {"weights": b"early"})
    folder.save_checkpoint(late, 9, b"state", 0)
    assert not folder.commit(late, {"weights": b"late"})
    folder.tidy()
    assert (folder.names(), folder.read("weights")) == ([f"{early}/weights", "done.json"], b"early")


def test_starts_without_progress_are_counted_by_job_and_survive_the_commit(folder):
    starts = [("a", "train", 0), ("a", "train", 0), ("b", "train", 0), ("a", "resume", 9), ("a", "predict", 0)]
    counts = [folder.note_start(new_attempt(), job, retry, State(*state)) for retry, (job, *state) in enumerate(starts)]
    assert counts == [0, 1, 0, 0, 0]
    assert [folder.note_start(new_attempt(), "c", retry, State("train")) for retry in (5, 5, 5, 6)] == [0, 0, 0, 1]
    folder.commit(new_attempt(), {})
    folder.tidy()
    assert folder.note_start(new_attempt(), "a", 5, State("predict")) == 1


def test_readers_verify(folder):
    folder.commit(attempt := new_attempt(), {"weights": b"whole"})
    folder.store.put(folder.key(f"{attempt}/weights"), b"who")
    with pytest.raises(InputError, match="weights is damaged"):
        folder.read("weights")


@pytest.fixture
def machine(monkeypatch):
    """Eight cores and plenty of memory, in a container whose limits are the files that the returned dict holds."""
    limits = {}
    real_open, real_exists = open, os.path.exists

    def container_open(path, *arguments, **options):
        if not str(path).startswith("/sys/fs/cgroup"):
            return real_open(path, *arguments, **options)
        if Path(path).name not in limits:
            raise FileNotFoundError(path)
        return io.StringIO(limits[Path(path).name])

    monkeypatch.setattr("builtins.open", container_open)
    monkeypatch.setattr(
        "os.path.exists", lambda path: Path(path).name in limits if "/fs/cgroup" in str(path) else real_exists(path)
    )
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(8))
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=64e9))
    monkeypatch.delenv("OMP_NUM_THREADS")
    return limits


def test_each_gpu_takes_one_run_and_otherwise_runs_share_the_cores(plan, machine):
    assert pool.slots(plan, ["2", "5"], None) == [(4, "2"), (4, "5")]
    assert pool.slots(plan, ["0"], 2) == [(4, "0"), (4, "0")]
    assert pool.slots(plan, [], None) == [(2, None)] * 4
    assert pool.slots(plan, [], 1) == [(8, None)]


def test_runs_keep_within_a_containers_limits_and_the_users_threads(plan, machine, monkeypatch):
    machine["cpu.max"] = "300000 100000"
    assert pool.slots(plan, [], None) == [(1, None)] * 3
    machine["memory.max"] = str(2 * 10**9)
    assert pool.slots(plan, [], None) == [(3, None)]
    machine.clear()
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert pool.slots(plan, [], None) == [(4, None)] * 2
    assert pool.slots(plan, [], 1) == [(4, None)]
