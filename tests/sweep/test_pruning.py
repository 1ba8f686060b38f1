"""`list` and `prune`, on the store that 0.1.0 wrote and on sweeps that are only planned."""

import sys
import threading
import zipfile
from pathlib import Path

import pytest

from noisekit import api
from noisekit.datasets import ingest
from noisekit.errors import InputError, NoisekitError
from noisekit.storage import presence
from noisekit.storage.store import open_store
from noisekit.sweep import activity, pruning
from noisekit.sweep.builtin import find_request
from noisekit.sweep.estimate import trial
from noisekit.sweep.prepare import prepare
from noisekit.sweep.requests import save_request
from noisekit.sweep.run_folder import Failure, Pulse, RunFolder
from noisekit.sweep.schema import DatasetSource
from tests.support.processes import running, wait_for
from tests.support.sweeps import noisekit, write_sweep

ORPHAN = "runs/" + "0123456789" * 2
PLANNER = """
import sys, time
from noisekit.storage.store import open_store
from noisekit.sweep import activity
with activity.planning(open_store(sys.argv[1])):
    time.sleep(100)
"""


def planned(sweep, store, *overrides):
    request = find_request(sweep, overrides)
    return prepare(request.sweep, store, origin=request.origin)[0]


def kinds(pruned):
    return {row["kind"] for row in pruned["unused"]}


def test_no_report_of_a_released_store_changes(tmp_path):
    zipfile.ZipFile(Path(__file__).parents[1] / "stored/format-1-wide.zip").extractall(tmp_path)
    store = open_store(tmp_path / "store")
    plans = [key for key in store.list() if key.endswith("/plan.json")]

    def reports():
        return [api.report(key, store=store.uri(), out=tmp_path / "report") for key in plans[:2]]

    before, held = reports(), store.list()
    store.put(f"{ORPHAN}/done.json", b"1234")
    assert "Nothing was deleted. Add --yes" in noisekit("prune", "--store", store.uri()).stdout
    assert store.exists(f"{ORPHAN}/done.json")
    assert api.prune(store=store.uri(), yes=True)["bytes"] == 4
    assert (store.list(), reports()) == (held, before) and not store.path(ORPHAN).exists()
    listing = api.list(store=store.uri())
    assert listing["bytes"] == sum(entry.size for entry in held.values()) > listing["sweeps"][0]["bytes"] > 0
    assert {row["name"] for row in listing["sweeps"]} == {key.split("/")[1] for key in plans}


def test_a_deleted_sweep_frees_what_only_it_had(store, tmp_path):
    planned(write_sweep(tmp_path / "a", name="kept"), store)
    for theirs in ("images/cat.jpg", "runs/detect/train/best.pt", "datasets/coco/notes.txt", "notes.txt"):
        store.put(theirs, b"not noisekit's")
    held = store.list().keys()
    plan = planned(write_sweep(tmp_path / "b", train=30, name="dropped"), store)
    RunFolder(store, plan, plan.runs[0]).save_checkpoint("attempt-1", 5, b"weights", 0)
    assert not api.prune(store=store.uri(), yes=True)["unused"]

    store.delete(f"sweeps/dropped/{name}" for name in store.list("sweeps/dropped"))
    assert kinds(api.prune(store=store.uri(), yes=True)) == {"runs", "datasets", "image shards", "thumbnails"}
    assert {key for key in store.list() if "/searches/" not in key} == {key for key in held if "/searches/" not in key}


def test_an_earlier_plan_goes_only_when_asked_and_not_while_it_may_run(store, tmp_path):
    sweep = write_sweep(tmp_path)
    old = planned(sweep, store)
    own, shared = (RunFolder(store, old, run) for run in reversed(old.runs))
    for folder in (own, shared):
        folder.commit("attempt-1", {"weights.safetensors": b"weights"})
    store.put(shared.key("attempt-0/checkpoint-000000001-0123456789abcdef.safetensors"), b"left by a killed attempt")
    write_sweep(tmp_path, levels=[0, 9])
    new = planned(sweep, store)
    assert [(row["plan"], row["earlier_plans"]) for row in api.list(store=store.uri())["sweeps"]] == [(new.key, 1)]
    store.put(f"{old.folder}/summary.json", b"{}")
    assert kinds(api.prune(store=store.uri(), yes=True, superseded=True)) == {pruning.LEFTOVERS}  # nothing replaces it

    for run in new.runs:
        folder = RunFolder(store, new, run)
        store.put(folder.key(folder.predictions), b"")
    RunFolder(store, new, new.runs[1]).commit("attempt-1", {})
    store.delete([f"{old.folder}/summary.json"])
    assert not api.prune(store=store.uri(), superseded=True)["unused"]  # its pods may still be waiting
    store.put(f"{old.folder}/summary.json", b"{}")
    assert (
        "12 steps; uniform at 0, 4; 1 of 2 runs done"
        in noisekit("prune", "--superseded", "--store", store.uri()).stdout
    )
    with presence.present(store, own.pulse_key("attempt-1"), Pulse):
        assert not api.prune(store=store.uri(), superseded=True)["unused"]
    plain = api.prune(store=store.uri(), yes=True)
    assert (plain["unused"], plain["superseded_plans"]) == ([], [old.key])
    assert api.prune(store=store.uri(), yes=True, superseded=True)["bytes"] == plain["superseded_bytes"] > 0
    assert not (store.list(old.folder) or own.names()) and shared.read("weights.safetensors") == b"weights"
    write_sweep(tmp_path)
    with pytest.raises(InputError, match="has not been run as it now stands"):
        api.status(sweep, store=store.uri())


def test_data_that_wait_for_a_plan_are_kept(store, tmp_path):
    named, submitted, estimated = (find_request(write_sweep(tmp_path / f"{n}", train=n)) for n in (8, 9, 10))
    ingest.give_name(ingest.resolve(named.sweep.dataset, store), "mine")
    frozen = DatasetSource(name=ingest.resolve(submitted.sweep.dataset, store).digest)
    save_request(store, submitted._replace(sweep=submitted.sweep.model_copy(update={"dataset": frozen})))
    trial.prepare(estimated.sweep, store, trial.new_folder())
    with presence.present(store, f"{ORPHAN}/attempt-1/pulse.json", Pulse):
        assert not api.prune(store=store.uri(), yes=True)["unused"]
    assert len(store.list("datasets")) == 9


def test_pruning_and_planning_never_meet(store, tmp_path):
    store.put(f"{ORPHAN}/done.json", b"")
    with activity.planning(store), pytest.raises(NoisekitError, match="Nothing was deleted"):
        api.prune(store=store.uri(), yes=True)
    planner = threading.Thread(target=planned, args=[write_sweep(tmp_path), store])
    with activity.pruning(store):
        planner.start()
        planner.join(1.5)
        assert list(store.list("runs")) == [f"{ORPHAN[5:]}/done.json"] and not store.list("images")
    planner.join(60)
    assert store.list("sweeps")


def test_a_killed_command_holds_nothing_up(tmp_path, monkeypatch):
    store = open_store(tmp_path / "store")
    with running([sys.executable, "-c", PLANNER, store.uri()], tmp_path / "log"):
        wait_for(lambda: presence.living(store, activity.PLANNING, dict), "it to plan")
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(presence, "machine", lambda: "another")
        presence.write(store, presence.new_key(activity.PLANNING), {}, lasts=-1)
    assert len(api.prune(store=store.uri(), yes=True)["unused"]) == 2 and not store.list()


def test_a_plan_that_cannot_be_read_stops_it(store, tmp_path):
    plan = planned(write_sweep(tmp_path), store)
    store.put(plan.key, b'{"format": 99}')
    held = store.list()
    with pytest.raises(InputError, match="format 99"):
        api.prune(store=store.uri(), yes=True)
    assert store.list() == held


def test_a_list_tells_projects_and_states_apart(store, tmp_path):
    first, _ = (planned(write_sweep(tmp_path / name, train=count), store) for name, count in (("a", 8), ("b", 9)))
    RunFolder(store, first, first.runs[1]).note_failure("attempt-1", Failure("It diverged.", 3))
    store.put("sweeps/small/origins/.DS_Store", b"\0")
    rows = api.list(store=store.uri())["sweeps"]
    assert {row["file"]: row["state"] for row in rows} == {"a/sweep.yaml": "failed", "b/sweep.yaml": "unfinished"}
    assert "0 of 2" in noisekit("list", "--store", store.uri()).stdout
    assert "no store at" in noisekit("prune", "--store", tmp_path / "typo", status=2).stderr
