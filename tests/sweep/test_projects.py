"""Two projects, each with a sweep.yaml, in one store. Their runs are real, and very short."""

import json
import shutil
from pathlib import Path

import pytest

from noisekit import api
from noisekit.errors import InputError
from tests.support.sweeps import edit_json, noisekit, write_sweep

pytestmark = pytest.mark.slow

RECIPE = {"name": "tiny", "image_size": 64, "iterations": 2, "batch_size": 2}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The folders a and b hold the same sweep file and other labels. Only a has been run."""
    root = tmp_path_factory.mktemp("finished")
    write_sweep(root / "a", name="sweep", recipe=RECIPE)
    shutil.copytree(root / "a", root / "b")
    edit_json(root / "b/test.json", lambda content: content["annotations"].pop())
    return root, api.run(root / "a/sweep.yaml", store=root / "noisekit-store")


@pytest.fixture(autouse=True)
def of_a(finished, tmp_path, monkeypatch):
    """Each test works on a copy, so every one of them also shows that a project may be moved."""
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return finished[1]


def test_a_file_that_never_ran_shows_nothing(of_a):
    assert api.report("a/sweep.yaml")["runs"] == of_a["runs"]
    for command in (
        ["report", "b/sweep.yaml"],
        ["compare", "a/sweep.yaml", "b/sweep.yaml"],
        ["audit", "a/train.json", "a/train.json", "--sweep", "b/sweep.yaml"],
    ):
        assert "b/sweep.yaml has not been run as it now stands" in noisekit(*command, status=2).stderr


def test_nor_does_one_that_has_been_changed_but_for_its_wording(of_a):
    path = Path("a/sweep.yaml")
    path.write_text(path.read_text() + "seeds: [0]  # the default\n")
    assert api.report(path)["runs"] == of_a["runs"]
    path.write_text(path.read_text().replace("uniform", "radial"))
    with pytest.raises(InputError, match="give the name sweep in place of the file"):
        api.report(path)
    assert api.report("sweep")["runs"] == of_a["runs"]


def test_two_projects_keep_their_own_results_reports_and_series(of_a):
    api.run("a/sweep.yaml")
    of_b = api.run("b/sweep.yaml")
    assert "previous series" not in Path(of_b["report"]).read_text()
    reports = [api.report(f"{project}/sweep.yaml") for project in "ab"]
    plans = [Path(each["report"]).parents[1].name for each in (of_a, of_b)]
    assert [plan in Path(each["report"]).read_text() for plan, each in zip(plans, reports, strict=True)] == [True] * 2
    rows = api.compare(["a/sweep.yaml", "b/sweep.yaml"])["sweeps"]
    assert {row["sweep"] for row in rows} == {"a/sweep.yaml", "b/sweep.yaml"}

    with pytest.raises(InputError, match=f"Several projects.*sweeps/sweep/{plans[1]}/plan.json from b/sweep.yaml"):
        api.report("sweep")
    assert plans[1] in Path(api.report(f"sweeps/sweep/{plans[1]}/plan.json")["report"]).read_text()


def test_changes_by_set_belong_to_the_file_that_they_were_made_to(of_a):
    api.run("a/sweep.yaml", overrides=["levels=0"])
    shutil.copytree("a", "copy")
    assert len(api.report("a/sweep.yaml")["runs"]) == 1
    assert api.report("copy/sweep.yaml")["runs"] == of_a["runs"]
    shutil.rmtree("a/train")
    assert len(api.report("a/sweep.yaml")["runs"]) == 1


def test_a_finished_report_outlives_a_new_plan_and_a_partial_one_fails():
    page = Path(api.report("a/sweep.yaml", out="report")["report"])
    before = page.read_bytes()
    edit_json(Path("a/train.json"), lambda content: content["annotations"].pop())
    assert "has not been run" in noisekit("report", "a/sweep.yaml", "--out", "report", status=2).stderr
    plan = noisekit("step", "plan", "a/sweep.yaml").stdout.strip()
    assert "is left as it was" in noisekit("report", "a/sweep.yaml", "--out", "report", status=4).stderr
    assert page.read_bytes() == before and Path("report/loss.svg").exists()

    noisekit("step", "execute", plan, 0)
    partial = json.loads(noisekit("report", "a/sweep.yaml", "--out", "report", "--json", status=4).stdout)
    assert len(partial["runs"]) == len(partial["missing"]) == 1
    assert "This report is partial" in page.read_text()
