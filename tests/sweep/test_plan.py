"""What a sweep's data and settings do to its plan. Nothing here trains."""

import shutil

import pytest

from noisekit import api
from noisekit.datasets import ingest, shards
from noisekit.errors import InputError
from noisekit.noise.uniform import Uniform
from noisekit.storage.store import open_store
from noisekit.sweep.plan import require_compatible
from noisekit.sweep.prepare import prepare
from noisekit.sweep.schema import load_sweep
from noisekit.trainers.mmdet.trainer import MMDetTrainer
from tests.support.sweeps import edit_json, write_sweep


@pytest.fixture
def sweep(tmp_path):
    return write_sweep(tmp_path)


def planned(sweep, *overrides):
    return prepare(load_sweep(sweep, overrides), open_store(sweep.parent / "store"), write=False)


def digests(sweep, *overrides):
    return [run.digest for run in planned(sweep, *overrides)[0].runs]


def test_a_dry_run_lists_the_runs_and_writes_nothing(sweep, tmp_path):
    preview = api.dry_run(sweep, store=tmp_path / "store", overrides=["seeds=[0, 1]"])
    assert [(run["level"], run["seed"], run["needs"]) for run in preview["runs"]] == [
        (level, seed, "train") for seed in (0, 1) for level in (0, 4)
    ]
    assert not (tmp_path / "store").exists()


@pytest.mark.parametrize(
    "change",
    [
        "seeds=1",
        "precision=bf16",
        "recipe.iterations=13",
        "recipe.image_size=96",
        "dataset.classes=[triangle, square, disc]",
    ],
)
def test_what_decides_the_weights_changes_every_digest(sweep, change):
    assert not set(digests(sweep)) & set(digests(sweep, change))


def test_sweeps_of_other_noises_share_only_level_0(sweep):
    uniform, radial = digests(sweep), digests(sweep, "noise=radial", "name=other")
    assert (uniform[0] == radial[0], uniform[1] == radial[1]) == (True, False)


def test_versions_are_part_of_the_digests(sweep, monkeypatch):
    plan, before = planned(sweep)[0], digests(sweep)
    monkeypatch.setattr(Uniform, "version", 99)
    assert [old == new for old, new in zip(before, digests(sweep), strict=True)] == [True, False]
    monkeypatch.setattr(MMDetTrainer, "version", 99)
    assert not set(before) & set(digests(sweep))
    with pytest.raises(InputError, match="one version for every step"):
        require_compatible(plan)


def test_the_spelling_of_a_file_changes_no_digest(sweep, tmp_path):
    def respell(content):
        content["categories"].reverse()
        content["images"][0]["file_name"] = "C:\\photos\\renamed.jpg"
        for annotation in content["annotations"]:
            annotation |= {"id": 0, "image_id": str(annotation["image_id"]), "note": "new"}

    before = digests(sweep)
    edit_json(tmp_path / "train.json", respell)
    (tmp_path / "train/0000.jpg").rename(tmp_path / "train/renamed.jpg")
    assert digests(sweep, "recipe.learning_rate=2e-3") == before


def test_other_pixels_change_the_digests(sweep, tmp_path):
    before = digests(sweep)
    shutil.copy(tmp_path / "train/0001.jpg", tmp_path / "train/0000.jpg")
    assert not set(before) & set(digests(sweep))


def test_test_images_in_the_training_set_are_left_out_or_refused(sweep, tmp_path):
    shutil.copy(tmp_path / "test/0000.jpg", tmp_path / "train/0000.jpg")
    manifest = planned(sweep)[1].manifest
    assert len(manifest.splits["train"].members) == 11
    assert "train: images that are also test images, left out: 1" in manifest.findings
    shutil.copytree(tmp_path / "test", tmp_path / "train", dirs_exist_ok=True)
    with pytest.raises(InputError, match="4 of its 4 images are also in `train`"):
        planned(sweep)


def test_objects_are_filtered_before_noise_and_empty_images_stay(sweep, tmp_path):
    edit_json(tmp_path / "train.json", lambda c: c["annotations"][0].update(bbox=[5, 5, 0, 9], segmentation=[]))
    edit_json(tmp_path / "test.json", lambda c: c.update(annotations=c["annotations"][:1]))
    manifest = planned(sweep)[1].manifest
    assert "train: objects without area, left out: 1" in manifest.findings
    assert len(manifest.splits["test"].members) == 4


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "train/0003.jpg").unlink(), "1 of 12 images are missing, such as '0003.jpg'"),
        (lambda folder: (folder / "test/0001.jpg").write_text("no"), "0001.jpg: cannot decode"),
        (lambda folder: shutil.rmtree(folder / "test"), "dataset.test.images"),
        (lambda folder: (folder / "test.json").unlink(), "test.json: there is no such file"),
        (lambda folder: edit_json(folder / "train.json", lambda c: c["images"][0].update(width=300)), "300x256"),
        (lambda folder: edit_json(folder / "train.json", lambda c: c.update(annotations=[])), "no usable objects"),
        (lambda folder: edit_json(folder / "test.json", lambda c: c.update(annotations=[])), "no usable object"),
    ],
)
def test_bad_data_stops_at_the_plan(sweep, tmp_path, spoil, message):
    spoil(tmp_path)
    with pytest.raises(InputError, match=message):
        planned(sweep)


def test_an_unknown_class_gets_the_nearest_name(sweep):
    with pytest.raises(InputError, match=r"no objects of 'disk' to train on\. Did you mean 'disc'"):
        planned(sweep, "dataset.classes=disk")


def test_a_label_edit_uploads_no_image_and_a_new_image_few(sweep, tmp_path, bucket, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 15_000)
    store, source = open_store(bucket), load_sweep(sweep).dataset
    first = ingest.resolve(source, store)
    before = store.list("images")
    edit_json(tmp_path / "train.json", lambda c: c["annotations"].pop())
    monkeypatch.setattr(shards, "inspect", lambda *_: pytest.fail("an image was packed again"))
    assert ingest.resolve(source, store).digest != first.digest
    assert store.list("images") == before and len(before) > 4


def test_data_on_s3_is_the_same_dataset_and_is_fetched_once(sweep, tmp_path, bucket, monkeypatch):
    source = open_store(f"{bucket}/raw")
    for key in (local := open_store(tmp_path)).list():
        source.put(key, local.get(key))
    remote = [
        f"dataset.{s}={{annotations: '{source.uri(s)}.json', images: '{source.uri(s)}'}}" for s in ("train", "test")
    ]
    store, dataset = open_store(tmp_path / "store"), load_sweep(sweep, remote).dataset
    expected = planned(sweep)[1].digest
    assert ingest.resolve(dataset, store).digest == expected

    fetched, get = [], type(source).get
    monkeypatch.setattr(type(source), "get", lambda self, key: fetched.append(key) or get(self, key))
    assert ingest.resolve(dataset, store).digest == expected
    assert fetched == ["train.json", "test.json"]
    source.put("train/0000.jpg", local.get("train/0001.jpg"))
    assert ingest.resolve(dataset, store).digest != expected


def test_a_damaged_shard_is_never_used(sweep, tmp_path, store):
    source = load_sweep(sweep).dataset
    dataset = ingest.resolve(source, store)
    key = shards.shard_key(dataset.manifest.splits["train"].members[0].shard)
    store.put(key, store.get(key)[:20_000])
    with pytest.raises(InputError, match="is damaged"):
        dataset.load(["train"], tmp_path / "scratch")
    ingest.resolve(source, store)
    assert dataset.load(["train"], tmp_path / "scratch")["train"].images[0].pixels().shape == (256, 256, 3)


def test_a_seed_splits_off_a_test_set_whatever_the_labels_say(sweep, tmp_path):
    def images(seed):
        splits = planned(sweep, "dataset.test=", f"dataset.split={{test: 0.25, val: 0.1, seed: {seed}}}")[
            1
        ].manifest.splits
        return {name: {member.sha256 for member in split.members} for name, split in splits.items()}

    first = images(0)
    assert {name: len(own) for name, own in first.items()} == {"train": 8, "val": 1, "test": 3}
    assert len(set.union(*first.values())) == 12
    edit_json(tmp_path / "train.json", lambda content: content["annotations"].pop())
    assert images(0) == first != images(1)


def test_another_format_in_a_sweep_file_is_the_same_dataset_as_its_conversion(sweep, tmp_path):
    (tmp_path / "labels").mkdir()
    (tmp_path / "train").rename(tmp_path / "images")
    for number in range(12):
        (tmp_path / f"labels/{number:04d}.txt").write_text(f"0 0.1 0.1 0.{number + 30} 0.1 0.5 0.6")
    api.convert(tmp_path / "labels", tmp_path / "train.json", force=True)
    held = ["dataset.test=", "dataset.split.test=0.25"]
    direct = digests(sweep, *held, f"dataset.train={{annotations: {tmp_path}/labels}}")
    assert direct == digests(sweep, *held, f"dataset.train.images={tmp_path}/images")
