import json
import subprocess
import sys

import pytest

from tests.support.labels import document
from tests.support.sweeps import noisekit, noisekit_json


@pytest.fixture
def labels(tmp_path):
    content = document({"id": "b", "area": 0, "mine": [1]}, {"id": "a"})
    content["categories"][0]["name"] = "[red]dog\x1b[2J"
    (tmp_path / "in.json").write_text(json.dumps(content))
    (tmp_path / "results.json").write_text(json.dumps([each | {"score": 1} for each in content["annotations"]]))
    return tmp_path / "in.json"


def test_noise_keeps_order_and_extra_keys_and_shows_its_repairs(labels, tmp_path):
    done = noisekit("noise", labels, tmp_path / "new/out.json", "--noise", "uniform", "--level", 1.5)
    first, second = json.loads((tmp_path / "new/out.json").read_text())["annotations"]
    assert (first["id"], first["mine"], first["bbox"], second["id"]) == ("b", [1], [18.5, 28.5, 43, 43], "a")
    assert "areas that were missing" in done.stderr


def test_noise_never_loses_a_file(labels, tmp_path):
    before, options = labels.read_bytes(), ["--noise", "radial", "--level", 2]
    assert "would be lost" in noisekit("noise", labels, labels, *options, status=2).stderr
    assert "results file" in noisekit("noise", tmp_path / "results.json", labels, *options, "--force", status=2).stderr
    assert labels.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_eval_prints_scores_with_names_as_text(labels, tmp_path):
    assert noisekit_json("eval", labels, tmp_path / "results.json")["mask"]["AP"] == 1
    assert "[red]dog\\x1b[2J" in noisekit("eval", labels, tmp_path / "results.json").stdout


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "pydantic", "rich"}),
        (["noise", "in.json", "out.json", "--noise", "radial", "--level", "1"], {"torch", "matplotlib", "boto3"}),
        (["eval", "in.json", "results.json"], {"torch", "matplotlib", "boto3"}),
        (
            ["run", "demo", "--dry-run", "--set", "precision=fp32"],
            {"torch", "matplotlib", "boto3", "noisekit.pipelines"},
        ),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_command_imports_only_what_it_needs(labels, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "noisekit", *arguments]
    done = subprocess.run(command, cwd=labels.parent, capture_output=True, text=True, timeout=120, check=True)
    assert not unwanted & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
