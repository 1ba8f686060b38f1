import codecs
import re

import pytest

from noisekit.errors import InputError
from noisekit.storage.keys import slug
from noisekit.sweep.builtin import builtin_sweeps, find_sweep
from noisekit.sweep.schema import load_sweep

TEXT = """\
name: berries
dataset:
  train: {annotations: train/a.json, images: train}
  test: {annotations: s3://bucket/a.json, images: ../valid}
  classes: [no, 007, café]
noise: uniform
levels: [4, 0, 2.5]
recipe: {name: tiny, learning_rate: 1e-3}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "sweep.yaml").write_text(TEXT)
    return tmp_path / "sweep.yaml"


def test_values_are_read_as_people_mean_them(path):
    sweep = load_sweep(path)
    assert sweep.dataset.classes == ("no", "007", "café")
    assert (sweep.levels, sweep.seeds, sweep.recipe.learning_rate) == ((0, 2.5, 4), (0,), 0.001)
    assert sweep.dataset.train.annotations == str(path.parent / "train/a.json")
    assert sweep.dataset.test.annotations == "s3://bucket/a.json"


def test_a_file_saved_on_windows_is_the_same_sweep(path):
    clean = load_sweep(path)
    text = TEXT.replace("\n", "\r\n").replace("train/a", "train\\a").replace("é", "e\u0301")
    path.write_bytes(codecs.BOM_UTF8 + text.encode())
    assert load_sweep(path) == clean


def test_overrides(path, monkeypatch, tmp_path_factory):
    monkeypatch.chdir(here := tmp_path_factory.mktemp("here"))
    changes = ["recipe=standard", "recipe.image_size=[600, 1000]", "levels=0,1", "seeds=3", "dataset.train.images=mine"]
    sweep = load_sweep(path, changes)
    assert (sweep.recipe.name, sweep.recipe.image_size, sweep.recipe.learning_rate) == ("standard", (600, 1000), None)
    assert (sweep.levels, sweep.seeds, sweep.dataset.train.images) == ((0, 1), (3,), str(here / "mine"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("level=[0]", "level: unknown key. Did you mean 'levels'?"),
        ("recipe.iteration=5", "recipe.iteration: unknown key. Did you mean 'iterations'?"),
        ("dataset.train.image=x", "dataset.train.image: unknown key. Did you mean 'images'?"),
        ("noise=unifrom", "noise: There is no noise 'unifrom'. Did you mean 'uniform'?"),
        ("recipe=Tiny", "recipe.name: There is no recipe 'Tiny'. Did you mean 'tiny'?"),
        ("levels=[0, 2, 2.0]", "levels: 2.0 is listed twice."),
        ("levels=[0, -1]", "levels: The level -1 is out of range."),
        ("levels=[1, 2]", "levels: there is no level 0."),
        ("levels=[0, two]", "levels[1]: this should be a valid number, but it is 'two'."),
        ("seeds=[]", "seeds: The list is empty."),
        ("recipe.iterations=0", "recipe.iterations: this should be greater than 0"),
        ("recipe={name: tiny, epochs: 1, iterations: 1}", "recipe: Set `epochs` or `iterations`, not both."),
        ("dataset.test=", "dataset: Give `train`, and either `test` or a share"),
        (f"seeds={list(range(400))}", "1200 runs, and a sweep has at most 1000"),
        ("levels", "write it as KEY=VALUE"),
    ],
    ids=lambda value: value[:30],
)
def test_an_error_names_the_key(path, change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_sweep(path, [change])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT + "levels: [0]\n", "line 9: the key 'levels' is given twice"),
        (TEXT.replace("  train", "\ttrain"), "line 3: .*spaces, not tabs"),
        (TEXT.replace("train/a.json", '"C:\\data\\a.json"'), "forward slashes"),
        (TEXT.replace("noise: uniform\n", ""), "noise: this key is required"),
        (TEXT.replace("name: berries", "name:\xa0berries"), "no-break spaces"),
        ("", "expected lines of `key: value`"),
    ],
    ids=range(6),
)
def test_an_error_in_the_file_names_its_place(path, text, message):
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        load_sweep(path)


def test_builtin_sweeps_load_by_name():
    assert [find_sweep(name).name for name in builtin_sweeps()] == list(builtin_sweeps())
    with pytest.raises(InputError, match="Did you mean 'demo'"):
        find_sweep("deno")


def test_any_name_makes_a_safe_and_distinct_key():
    names = ["coco-radial", "../x", "x", "X", "{{x}}", "草莓", "a" * 200, "a" * 201]
    assert slug(names[0]) == names[0]
    assert len(set(map(slug, names))) == len(names)
    assert all(re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?", slug(name)) for name in names)
