"""Several runs in one step."""

import json
import signal
import subprocess

import pytest

from noisekit.storage.store import open_store
from noisekit.sweep.plan import Run, load_plan
from noisekit.sweep.run.together import grouped
from noisekit.sweep.run_folder import RunFolder
from tests.support.processes import wait_for
from tests.support.sweeps import NOISEKIT, noisekit, noisekit_json, write_sweep


def test_only_runs_of_one_level_share_a_step():
    runs = [Run("", "radial", level, seed) for seed in range(3) for level in (0, 5)]
    assert grouped(runs[:2], 3) == ["radial-0-seed-0", "radial-5-seed-0"]
    assert grouped(runs, 1) == [run.label for run in runs]
    assert grouped(runs, 2) == [
        "radial-0-seed-0-and-radial-0-seed-1",
        "radial-5-seed-0-and-radial-5-seed-1",
        "radial-0-seed-2",
        "radial-5-seed-2",
    ]


@pytest.mark.slow
def test_each_run_of_a_step_checkpoints_fails_and_commits_on_its_own(tmp_path):
    recipe = {"name": "tiny", "image_size": 64, "iterations": 40, "batch_size": 2}
    sweep = write_sweep(tmp_path, levels=[0], seeds=[0, 1], recipe=recipe)
    store = open_store(tmp_path / "store")
    key = noisekit("step", "plan", sweep, "--store", store.uri()).stdout.strip()
    plan = load_plan(store, key)
    first, second = (RunFolder(store, plan, run) for run in plan.runs)
    command = ["step", "execute", key, "0", "1", "--store", store.uri(), "--threads", "2"]

    with subprocess.Popen([*NOISEKIT, *command, "--checkpoint-seconds", "0.5"]) as process:
        wait_for(lambda: first.state().step and second.state().step, "both to save a checkpoint", 200, 0.05)
        process.send_signal(signal.SIGTERM)
        assert process.wait(100) == 75
    assert first.state().needs == second.state().needs == "resume"

    store.put(first.key("done.json"), b'{"format": 99}')
    assert "uniform-0-seed-0: " in noisekit(*command, status=2).stderr
    assert second.state().needs == "nothing" and second.record().resumed_from > 0

    store.delete([first.key("done.json")])
    scores = noisekit_json(*command)
    assert scores["uniform-0-seed-1"] == json.loads(noisekit(*command[:3], 1, *command[5:], "--json").stdout)
    assert first.record().threads == 1
