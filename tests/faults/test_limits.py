"""Input past a stated limit gets a quick refusal, within a gigabyte of memory."""

import json
import os
import resource
import zipfile

import PIL.Image
import pytest

from tests.support.labels import document, saved
from tests.support.sweeps import noisekit, write_sweep


def refusal(*arguments, status=2):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))

    environment = os.environ | dict.fromkeys(("OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS", "MALLOC_ARENA_MAX"), "1")
    done = noisekit(*arguments, status=status, preexec_fn=cap, env=environment)
    return done.stdout + done.stderr


def of_size(path, gigabytes):
    with path.open("wb") as file:
        file.truncate(int(gigabytes * 2**30))
    return path


def test_file_size(tmp_path):
    huge, labels = of_size(tmp_path / "huge.json", 4.1), saved(tmp_path / "labels.json", document())
    assert "is over 4,096 MB" in refusal("check", huge)
    assert "is over 4,096 MB" in refusal("eval", labels, huge)
    assert "is over 1 MB" in refusal("run", huge, "--dry-run")
    assert "memory ran out" in refusal("eval", labels, of_size(huge, 2), status=1)


def test_a_zip_file_that_claims_to_unpack_to_too_much(tmp_path):
    with zipfile.ZipFile(tmp_path / "labels.zip", "w") as archive:
        archive.writestr("a.xml", "<annotation/>")
        archive.infolist()[0].file_size = 5 * 2**30
    assert "is over 4,096 MB" in refusal("check", tmp_path / "labels.zip")


def test_nesting(tmp_path):
    (tmp_path / "deep.json").write_text('{"images": ' + "[" * 200_000 + "]" * 200_000 + "}")
    assert "nested too deeply" in refusal("check", tmp_path / "deep.json")
    (tmp_path / "deep.yaml").write_text("levels: " + "[" * 3000 + "]" * 3000)
    assert "recursion" in refusal("run", tmp_path / "deep.yaml", "--dry-run")
    laughs = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 12))
    (tmp_path / "wide.yaml").write_text(f"k0: &k0 [1]\n{laughs}")
    assert "over 100,000 values" in refusal("run", tmp_path / "wide.yaml", "--dry-run")
    entities = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 9}">' for n in range(1, 12))
    (tmp_path / "wide.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><annotation>&e11;</annotation>')
    assert "wide.xml: limit on input amplification" in refusal("check", tmp_path / "wide.xml")


def test_vertices(tmp_path):
    ring = [(number * 7) % 97 for number in range(400_006)]
    assert "over 200,000 vertices" in refusal("check", saved(tmp_path / "a.json", document({"segmentation": [ring]})))


def test_pixels(tmp_path):
    assert "Cut it into tiles" in refusal("check", saved(tmp_path / "a.json", document(width=20_000, height=20_000)))
    PIL.Image.new("1", (14_000, 14_000)).save(tmp_path / "a.jpg", "PNG")
    assert "196000000 pixels" in refusal("check", saved(tmp_path / "a.json", document()), "--images", tmp_path)


@pytest.mark.parametrize(("levels", "seeds", "message"), [(40, 40, "make 1600 runs"), (5000, 1, "at most 1000")])
def test_runs(tmp_path, levels, seeds, message):
    changes = ["--set", f"levels={json.dumps([n / 10 for n in range(levels)])}", "--set", f"seeds={list(range(seeds))}"]
    assert message in refusal("run", write_sweep(tmp_path), "--dry-run", *changes)
