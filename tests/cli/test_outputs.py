"""No command destroys a file."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from noisekit import api, outputs
from noisekit.errors import InputError
from tests.support.labels import document, saved, scattered
from tests.support.official import voc_xml, write_image
from tests.support.processes import wait_for
from tests.support.sweeps import edit_json, noisekit

LABELME = {
    "shapes": [{"label": "dog", "points": [[1, 1], [9, 1], [9, 9]]}],
    "imageWidth": 64,
    "imageHeight": 48,
}
NOISE = ["--noise", "uniform", "--level", 2]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("export/labels", "v", "lm", "site"):
        Path(folder).mkdir(parents=True)
    for number in range(2):
        write_image(Path(f"export/images/{number}.jpg"), number)
        Path(f"export/labels/{number}.txt").write_text("0 0.5 0.5 0.2 0.2")
        Path(f"v/{number}.xml").write_text(voc_xml(f"{number}.jpg", ("dog", (1, 1, 20, 20), "")))
        saved(Path(f"lm/{number}.json"), LABELME | {"imagePath": f"{number}.jpg"})
    Path("export/data.yaml").write_text("names: [dog]")
    shutil.make_archive("export", "zip", "export")
    Path("site/index.html").write_text("<h1>My own site</h1>")
    content = scattered(images=3)
    saved(Path("a.json"), content)
    saved(Path("results.json"), [each | {"score": 1} for each in content["annotations"]])
    Path("link.json").symlink_to("a.json")
    os.link("a.json", "twin.json")


def refusal(*arguments):
    before = contents(Path())
    message = noisekit(*arguments, status=2).stderr
    assert contents(Path()) == before
    return message


@pytest.mark.parametrize(
    "command",
    [
        "convert export.zip/labels export.zip",
        "convert lm lm/0.json",
        "convert lm lm/../lm/1.json",
        "convert export/labels export/data.yaml",
        "convert export/labels export/images/1.jpg",
        "convert a.json link.json",
        "noise twin.json a.json --noise uniform --level 1",
        "noise v v/1.xml --noise uniform --level 1",
    ],
)
def test_an_input_is_never_written_over_even_by_force(command):
    assert "is also an input" in refusal(*command.split(), "--force")


def test_nor_is_an_input_that_noisekit_wrote():
    api.noise("a.json", "b.json", noise="radial", level=2)
    api.audit("a.json", "b.json", out="page")
    replay = ["--noise", "replay", "--level", 1, "--audit", "page/audit.json"]
    assert "is also an input" in refusal("noise", "a.json", "page/audit.json", *replay, "--force")
    api.convert("a.json", "alone/audit.json")
    assert "is also an input" in refusal("convert", "alone", "alone/audit.json")
    assert "is also an input" in refusal("audit", "a.json", "alone/audit.json", "--out", "alone", "--force")


@pytest.mark.parametrize(
    ("command", "lost"),
    [
        ("convert v/0.xml v/1.xml", "v/1.xml"),
        ("noise a.json results.json --noise uniform --level 1", "results.json"),
        ("audit a.json a.json --out site", "site/index.html"),
        ("forecast a.json results.json --levels 0,2 --out site", "site/index.html"),
    ],
)
def test_a_users_own_file_is_replaced_only_by_force(command, lost):
    before = Path(lost).read_bytes()
    assert f"{lost} would be overwritten" in refusal(*command.split())
    noisekit(*command.split(), "--force")
    assert Path(lost).read_bytes() != before


def test_render_replaces_only_what_it_rendered():
    Path("cluster.yaml").write_text("bucket: mine")
    Path("kustomization.yaml").write_text("resources: [mine.yaml]")
    assert "would be overwritten" in refusal("render", "cluster.yaml", ".")
    for tag in ("1", "2"):
        noisekit("render", "cluster.yaml", "rendered", "--tag", tag)
    assert "noisekit:2" in Path("rendered/workflow-template.yaml").read_text()


def test_a_command_can_be_repeated_until_someone_corrects_its_output():
    Path("out.json").touch()
    api.convert("a.json", "out.json")
    api.noise("a.json", "out.json", noise="uniform", level=1)
    api.noise("a.json", "out.json", noise="uniform", level=2)
    assert json.loads(Path("out.json").read_text()).keys() == json.loads(Path("a.json").read_text()).keys()
    Path("out.json").write_bytes(Path("out.json").read_bytes().replace(b'"cat"', b'"cow"'))
    assert "has been changed since" in refusal("noise", "a.json", "out.json", *NOISE)


@given(st.data())
def test_any_change_to_a_signed_file_shows(tmp_path, data):
    path = tmp_path / "signed.json"
    with outputs.Outputs(force=True).json_file(path) as write:
        write(json.dumps(data.draw(st.lists(st.text()))).encode())
    assert outputs.is_signed(path) and isinstance(json.loads(path.read_bytes()), list)
    signed = path.read_bytes()
    at = data.draw(st.integers(0, len(signed)))
    changed = signed[:at] + data.draw(st.binary(max_size=3)) + signed[at + data.draw(st.integers(0, 70)) :]
    path.write_bytes(changed)
    assert outputs.is_signed(path) == (changed == signed)


@pytest.mark.parametrize("folder", ["lm", "v", "export"])
def test_a_folder_reads_as_before_once_outputs_are_written_into_it(folder):
    before = api.check(folder)
    for _ in range(2):
        api.convert(folder, f"{folder}/coco.json")
        api.noise(folder, f"{folder}/noised.json", noise="uniform", level=1)
        api.audit(folder, f"{folder}/noised.json", out=f"{folder}/page")
        api.audit(folder, f"{folder}/noised.json", out=folder)
    assert api.check(folder) == before


def test_a_page_loses_its_own_stale_files_and_no_others():
    api.noise("a.json", "b.json", noise="missing", level=0.5)
    api.audit("a.json", "b.json", out="page")
    Path("page/notes.txt").write_text("mine")
    assert Path("page/missing-1.jpg").exists()
    api.audit("a.json", "a.json", out="page")
    api.forecast("a.json", "results.json", noise="uniform", levels=[0, 1], out="page")
    assert not Path("page/missing-1.jpg").exists()
    assert Path("page/notes.txt").exists() and Path("page/audit.json").exists()
    assert subprocess.run(["sha256sum", "--check", "--quiet", outputs.LISTING], cwd="page").returncode == 0
    edit_json(Path("page/audit.json"), lambda content: content.update(note="mine"))
    assert "page/audit.json would be overwritten" in refusal("audit", "a.json", "a.json", "--out", "page")


def test_the_destination_is_checked_before_the_work(monkeypatch):
    monkeypatch.setattr("noisekit.evaluate.bootstrap.draw_weights", lambda *_: pytest.fail("the work began"))
    with pytest.raises(InputError, match="would be overwritten"):
        api.forecast("a.json", "results.json", noise="uniform", levels=[0, 1], out="site")


WRITER = """
import sys, time
from noisekit import cli
from noisekit.noise import files

def endless(*arguments):
    time.sleep(100)
    yield

files.noised_chunks = endless
cli.main()
"""


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_killed_command_leaves_no_file_for_good(number):
    def hidden():
        return list(Path().glob(".*"))

    saved(Path("small.json"), document())
    process = subprocess.Popen([sys.executable, "-c", WRITER, "noise", "small.json", "out.json", *map(str, NOISE)])
    try:
        wait_for(hidden, "the partial file")
        api.convert("small.json", "other.json")
        assert hidden(), "a running command's file was taken"
        process.send_signal(number)
        assert process.wait(30) != 0
    finally:
        process.kill()
    if number == signal.SIGKILL:
        api.convert("small.json", "other.json")
    assert hidden() == [] and not Path("out.json").exists()
