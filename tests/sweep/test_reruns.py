"""Which seed a rerun takes, and what a new series reports. Results are put in the store, not trained."""

import pytest

from noisekit.analysis.curve import RunScores
from noisekit.storage.store import open_store
from noisekit.sweep import reruns
from noisekit.sweep.prepare import prepare
from noisekit.sweep.results import series
from noisekit.sweep.run_folder import Failure, RunFolder, new_attempt
from noisekit.sweep.schema import load_sweep
from tests.support.sweeps import edit_json, write_sweep


@pytest.fixture
def planner(tmp_path):
    sweep, store = write_sweep(tmp_path, seeds=[3]), open_store(tmp_path / "store")
    return store, lambda *changes, **options: prepare(load_sweep(sweep, changes), store, write=False, **options)[0]


def finish(store, plan, runs):
    for run in runs:
        (folder := RunFolder(store, plan, run)).commit(new_attempt(), {})
        store.put(folder.key(folder.predictions), b"")


def test_each_rerun_takes_the_lowest_seed_that_is_not_complete(planner):
    store, planned = planner

    def tick():
        plan = planned(max_seeds=3)
        return plan, [(run.seed, run.level) for run in reruns.unfinished(store, plan, rerun=True)]

    plan, todo = tick()
    assert (plan.seeds, todo) == ([3], [(3, 0), (3, 4)])
    finish(store, plan, plan.runs[:1])
    assert tick()[1] == [(3, 4)]
    RunFolder(store, plan, plan.runs[1]).note_failure(new_attempt(), Failure("Training diverged", 3))
    assert reruns.unfinished(store, plan, rerun=False) == plan.runs[1:]
    for seed in (4, 5):
        plan, todo = tick()
        assert (plan.seeds[-1], todo) == (seed, [(seed, 0), (seed, 4)])
        finish(store, plan, plan.runs[2:])
    assert (tick()[0].seeds, tick()[1]) == ([3, 4, 5], [])
    assert planned("recipe.iterations=99", max_seeds=3).seeds == [3]


def test_a_new_series_is_compared_with_the_one_before(planner, tmp_path):
    store, planned = planner

    def report(plan, clean, slope):
        results = [
            RunScores(run.level, run.seed, {"box": {"AP": clean + slope * run.level}, "mask": None})
            for run in plan.runs
        ]
        return series.change(store, plan, results, write=True)

    assert report(planned(), 0.8, -0.01) is None
    assert report(planned("seeds=[3, 4]"), 0.7, -0.02) is None
    edit_json(tmp_path / "train.json", lambda content: content["annotations"].pop())
    change = report(planned(), 0.9, -0.03)
    assert change.what == ["the training data"]
    assert [(each["box"].clean, each["box"].fit.slope) for each in (change.before, change.after)] == [
        pytest.approx((0.7, -0.02)),
        pytest.approx((0.9, -0.03)),
    ]
    assert report(planned("recipe.iterations=99"), 0.5, 0).what == ["the recipe"]
