"""What copies and groups do to a dataset's splits."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from noisekit.datasets import ingest, splitting
from noisekit.datasets.copies import kept
from noisekit.datasets.copies.finder import Origin
from noisekit.datasets.schema import DatasetSource, Holdout
from noisekit.errors import InputError
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.results.scoring import Scorer
from noisekit.sweep.schema import Sweep
from tests.support import copies
from tests.support.copies import picture
from tests.support.labels import document, saved


def files(folder, images, **keys):
    """A split of these images, by name, with one object in each. Each of `keys` gives a value for each image."""
    records = []
    for number, (name, image) in enumerate(images.items()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name)
        extras = {key: values[number] for key, values in keys.items()}
        records.append({"id": number, "file_name": name, "width": image.width, "height": image.height, **extras})
    content = document(*({"image_id": record["id"]} for record in records)) | {"images": records}
    return {"annotations": str(saved(folder / "labels.json", content))}


def resolved(folder, **source):
    return ingest.resolve(DatasetSource.model_validate(source), open_store(folder / "store"))


def names(dataset, split):
    return [image.file_name for image in dataset.labels(split).labels.images]


def prefixes(dataset, split):
    return {name[:2] for name in names(dataset, split)}


def small(seed):
    return picture(seed, (128, 128))


def with_mirrors(count):
    images = {f"{number:02}.jpg": small(number) for number in range(count)}
    return images | {f"{name[:2]}-mirrored.jpg": image.transpose(0) for name, image in images.items()}


def test_copies_stay_together_and_the_bootstrap_draws_them_as_one(tmp_path):
    source = {"train": files(tmp_path / "all", with_mirrors(20)), "split": {"test": 0.5, "val": 0.1}}
    sweep = Sweep.model_validate({"name": "a", "dataset": source, "noise": "uniform", "levels": [0], "recipe": "tiny"})
    plan, dataset = prepare(sweep, open_store(tmp_path / "store"), write=False, precision="fp32")
    assert [len(names(dataset, split)) for split in ("train", "val", "test")] == [16, 4, 20]
    assert [len(prefixes(dataset, split)) for split in ("train", "val", "test")] == [8, 2, 10]
    assert "test: images that are near-copies of another in it, or in its group: 10" in dataset.manifest.findings
    weights = Scorer(dataset, plan)._weights
    assert (weights[:10] == weights[10:]).all()
    assert len(np.unique(weights, axis=0)) == 10
    leaky = resolved(tmp_path, **source, copies="exact")
    assert prefixes(leaky, "train") & prefixes(leaky, "test")


def test_a_later_plan_decodes_nothing(tmp_path, monkeypatch):
    train = files(tmp_path / "all", with_mirrors(4))
    first = resolved(tmp_path, train=train, split={"test": 0.25})
    monkeypatch.setattr(kept, "decode_small", lambda *_: pytest.fail("decoded again"))
    shutil.rmtree(tmp_path / f"store/copies/{kept.VERSION}/searches")
    assert resolved(tmp_path, train=train, split={"test": 0.25}).digest == first.digest
    monkeypatch.setattr(kept.search, "join_copies", lambda *_: pytest.fail("searched again"))
    assert resolved(tmp_path, train=train, split={"test": 0.25}).digest == first.digest


@pytest.mark.parametrize(
    ("pattern", "group_by"),
    [
        ("{group:02}_jpg.rf.{number:032x}.jpg", None),
        ("{group:02}/{number}.jpg", {"name": "^[^/]+"}),
        ("{group:02}_frame{number}.jpg", {"name": r"(\d+)_frame\d+"}),
        ("{group:02}-{number}.jpg", {"key": "video_id"}),
    ],
)
def test_names_and_keys_group_images_that_look_unlike(tmp_path, pattern, group_by):
    images = {pattern.format(group=number % 4, number=number): small(number) for number in range(12)}
    train = files(tmp_path / "all", images, video_id=[number % 4 for number in range(12)])
    dataset = resolved(tmp_path, train=train, split={"test": 0.25}, group_by=group_by)
    assert (len(names(dataset, "test")), len(prefixes(dataset, "test")), len(prefixes(dataset, "train"))) == (3, 1, 3)
    assert any("too few for an interval" in line for line in dataset.manifest.findings)


@pytest.mark.parametrize(
    ("group_by", "message"),
    [
        ({"name": "clip"}, "matches no file name in .* such as '0.jpg'"),
        ({"name": "("}, "not a regular expression"),
        ({"key": "videoid"}, "Did you mean 'video_id'"),
        ({}, "Give either"),
        ({"key": "video_id"}, "4 of the 4 images, such as '0.jpg'"),
    ],
)
def test_a_grouping_that_cannot_work_is_refused(tmp_path, group_by, message):
    train = files(tmp_path / "all", {f"{number}.jpg": small(number) for number in range(4)}, video_id=[7] * 4)
    with pytest.raises((InputError, ValueError), match=message):
        resolved(tmp_path, train=train, split={"test": 0.25}, group_by=group_by)


def test_near_copies_of_test_images_are_left_out_or_refused(tmp_path):
    random = np.random.default_rng(0)
    hashed = f"rf.{'0' * 32}.jpg"
    test = files(
        tmp_path / "test", {"0.jpg": picture(0), f"1.{hashed}": small(1), "2.jpg": small(2), "3.jpg": small(3)}
    )
    images = {"a.jpg": copies.augmented(picture(0), random), f"1.{hashed}": small(4), "b.jpg": small(5)}
    dataset = resolved(tmp_path, train=files(tmp_path / "train", images), test=test)
    assert names(dataset, "train") == ["b.jpg"]
    assert "train: near-copies of test images, or images in their groups, left out: 2" in dataset.manifest.findings
    train = files(tmp_path / "train", images | {"c.jpg": copies.reencoded(small(2), random)})
    with pytest.raises(InputError, match=r"3 of its 4 images, such as '0\.jpg', have a copy"):
        resolved(tmp_path, train=train, test=test)
    assert len(names(resolved(tmp_path, train=train, test=test, copies="exact"), "train")) == 4


def test_two_uploads_that_number_their_photographs_alike_share_nothing(tmp_path):
    splits = {}
    for split, first in (("train", 0), ("test", 10)):
        images = {f"{number}_jpg.rf.{first + number:032x}.jpg": small(first + number) for number in range(10)}
        splits[split] = files(tmp_path / split, images)
    assert len(names(resolved(tmp_path, **splits), "train")) == 10


@given(st.lists(st.integers(1, 30), min_size=2, max_size=40), st.floats(0.05, 0.5), st.integers(0, 9))
def test_a_split_takes_whole_groups_and_about_its_share(sizes, share, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes).astype(str)
    origins = [Origin(f"{number}.jpg", str(number), None, None) for number in range(len(groups))]
    try:
        chosen = splitting.hold_out(origins, groups.tolist(), Holdout(test=share, seed=seed))
    except InputError:
        assert max(sizes) > len(groups) / 2
        return
    assert (chosen["test"] ^ chosen["train"]).all()
    assert not set(groups[chosen["test"]]) & set(groups[chosen["train"]])
    assert chosen["test"].any()
    assert abs(chosen["test"].sum() - share * len(groups)) <= max(sizes)
