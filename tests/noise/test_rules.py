"""The rules that hold for every noise."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noisekit.api import options
from noisekit.data.annotations import corners
from noisekit.data.coco import rewrite_coco
from noisekit.errors import InputError
from noisekit.noise import NOISES, Draws, add_noise, noised_chunks
from tests.support.labels import SQUARE, document, doughnut, labels_of, parse, pixels, rle_of, scattered
from tests.support.noises import at, of_level

every_noise = pytest.mark.parametrize("name", NOISES)

BOX, MASK, CLASS = "bbox", "segmentation", "category_id"
CHANGES = {  # as docs/method.md describes each noise
    "uniform": {BOX, MASK},
    "radial": {BOX, MASK},
    "relative": {BOX},
    "shrink": {BOX, MASK},
    "simplify": {MASK},
    "missing": set(),
    "class-flip": {CLASS},
    "mix": {BOX, MASK},
    "replay": {BOX, MASK},
}


points = st.tuples(st.integers(0, 400), st.integers(0, 480))
rings = st.lists(points, min_size=3, max_size=9, unique=True).map(lambda ring: (np.ravel(ring) / 4).tolist())
objects = st.one_of(
    st.lists(rings, min_size=1, max_size=3).map(lambda parts: {"segmentation": parts, "bbox": None, "area": None}),
    st.just({"segmentation": rle_of(doughnut()), "bbox": None, "area": None}),
    st.just({"segmentation": [], "note": "a box"}),
    st.just({"iscrowd": 1, "segmentation": rle_of(doughnut()), "area": 5}),
)
TWO_CLASSES = {"categories": [{"id": 1, "name": "dog"}, {"id": 7, "name": "cat"}]}
documents = st.lists(objects, max_size=6).map(
    lambda drawn: document({"attributes": {"occluded": True}}, *drawn) | TWO_CLASSES
)
shares = st.floats(0.02, 1)  # of a noise's usual range
seeds = st.integers(0, 2**32 - 1)


def written(content, noise, seed):
    file = parse(content)
    rewrite_coco(file, noised_chunks(noise, file.labels, Draws(seed)), (output := io.BytesIO()).write)
    return output.getvalue()


@every_noise
@given(documents, seeds)
@settings(max_examples=20)
def test_level_0_is_the_identity(name, content, seed):
    assert json.loads(written(content, at(name, 0), seed)) == content


@every_noise
@given(documents, shares, seeds)
@settings(max_examples=30)
def test_only_its_own_fields_change_and_crowds_pass_through(name, content, share, seed):
    noised = json.loads(written(content, at(name, share), seed))
    assert noised | {"annotations": None} == content | {"annotations": None}
    geometry, kept = dict.fromkeys(("area", *CHANGES[name])), {each["id"] for each in noised["annotations"]}
    expected = [each for each in content["annotations"] if name != "missing" or each["iscrowd"] or each["id"] in kept]
    for before, after in zip(expected, noised["annotations"], strict=True):
        assert after == before if before["iscrowd"] else after | geometry == before | geometry
        assert type(after["segmentation"]) is type(before["segmentation"])
        assert bool(after["segmentation"]) == bool(before["segmentation"])


@every_noise
def test_it_really_changes_each_field_that_it_says_it_does(name):
    content = scattered(images=10)
    before = {each["id"]: each for each in content["annotations"]}
    after = json.loads(written(content, at(name, 0.5), 0))["annotations"]
    changed = {field for each in after for field in (BOX, MASK, CLASS) if each[field] != before[each["id"]][field]}
    assert changed == set(at(name, 0.5).changes) == CHANGES[name]


def test_the_commands_help_names_every_noise():
    assert all(name in options.NoiseName.__metadata__[0].help for name in NOISES)


@every_noise
@given(documents, shares, seeds)
@settings(max_examples=30)
def test_results_lie_in_the_image_with_their_own_area(name, content, share, seed):
    noised = add_noise(at(name, share), parse(content).labels, Draws(seed))
    noised = noised.take(~noised.crowd)
    for xy in (noised.polygons.xy, corners(noised.boxes).reshape(-1, 2).round(6)):
        assert (xy >= 0).all() and (xy <= [100, 120]).all()
    for mask, box, area in zip(noised.segmentations(), noised.boxes, noised.area, strict=True):
        assert area == pytest.approx(pixels(mask).sum() if mask else box[2] * box[3], rel=0.02, abs=box[2] + box[3] + 2)


@every_noise
@given(documents, shares, seeds, st.integers(1, 4))
@settings(max_examples=30)
def test_chunks_and_threads_change_nothing(name, content, share, seed, size):
    labels, noise = parse(content).labels, at(name, share)
    whole = add_noise(noise, labels, Draws(seed))
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(lambda chunk: add_noise(noise, chunk, Draws(seed)), labels.chunks(size)))
    for part in parts:
        assert part.content_hash() == whole.take(np.isin(whole.position, part.position)).content_hash()
    assert sum(map(len, parts)) == len(whole)
    assert written(content, noise, seed) == written(content, noise, seed)


@pytest.mark.parametrize("name", ["uniform", "radial", "relative", "shrink", "mix"])
def test_boxes_and_polygons_are_noised_apart(name):
    other_box, other_mask = {"bbox": [22, 31, 30, 33]}, {"segmentation": [[25, 35, 50, 35, 40, 60]]}
    plain, boxed, masked = (
        add_noise(at(name, 0.3), parse(document(change)).labels, Draws(0)) for change in ({}, other_box, other_mask)
    )
    assert plain.segmentations() == boxed.segmentations()
    assert plain.boxes.tolist() == masked.boxes.tolist() != [[20, 30, 40, 40]]


@pytest.mark.parametrize("name", ["uniform", "radial", "relative", "shrink", "mix", "replay"])
@given(seeds)
@settings(max_examples=20)
def test_levels_of_one_seed_share_their_draws(name, seed):
    labels = labels_of(*[[SQUARE]] * 5, width=500, height=500)
    one, two = (add_noise(at(name, share), labels, Draws(seed)).boxes - labels.boxes for share in (0.1, 0.2))
    assert two[:, 2:] == pytest.approx(2 * one[:, 2:], abs=0.031)


def test_seeds_splits_and_objects_have_their_own_draws():
    rows = np.arange(4000)
    draws = [Draws(0).normal("a", rows), Draws(1).normal("a", rows), Draws(0, "val").normal("a", rows)]
    draws += [Draws(0).normal("b", rows), Draws(0).normal("a", rows + 1), Draws(0).normal("a", rows, 1)]
    assert np.abs(np.cov(np.vstack(draws)) - np.eye(12)).max() < 0.07


@every_noise
@pytest.mark.parametrize("level", [-1, float("nan"), float("inf")])
def test_a_level_out_of_range_is_refused(name, level):
    with pytest.raises(InputError, match="out of range"):
        of_level(name, level)


GOLDEN = {
    "relative": (1, "1a771a563ddb"),
    "shrink": (1, "f1ed059d7bfc"),
    "simplify": (1, "9251dcf5fc74"),
    "missing": (1, "50bf241a5c09"),
    "class-flip": (1, "cd593825f7f0"),
    "mix": (1, "dfc812939f1e"),
    "replay": (1, "c1f71d07717b"),
    "uniform": (1, "857b233ac508"),
    "radial": (1, "5d84644a62a4"),
}


@every_noise
def test_output_changes_only_with_the_version(name):
    """Stored runs are found by a noise's version. If this fails, raise the version, then the hash here."""
    labels = labels_of(
        [[15, 20, 85, 25, 50, 55, 80, 100, 20, 95]], [[20, 30, 80, 90, 80, 30, 20, 80]], rle_of(doughnut())
    )
    labels = labels if at(name, 0).moves_shapes else parse(scattered(images=5)).labels
    assert (at(name, 0).version, add_noise(at(name, 0.3), labels, Draws(0)).content_hash()[:12]) == GOLDEN[name]
