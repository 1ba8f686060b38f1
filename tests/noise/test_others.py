"""The noises beyond the two of Agnew et al."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from noisekit.data.annotations import box_iou
from noisekit.data.coco import read_coco
from noisekit.errors import InputError
from noisekit.noise import Draws, add_noise, make_noise
from tests.support.labels import SQUARE, document, labels_of, parse, pixels, saved, scattered
from tests.support.sweeps import noisekit_json


@pytest.fixture(scope="module")
def labels():
    return parse(scattered(images=1000)).labels


def noised(labels, name, level, **options):
    return add_noise(make_noise(name, level, options), labels, Draws(0))


@pytest.mark.parametrize(("level", "iou"), [(0.1, 0.906), (0.2, 0.823), (0.3, 0.749), (0.4, 0.682), (0.5, 0.622)])
def test_relative_leaves_the_mean_iou_of_the_authors_noise(labels, level, iou):
    moved = noised(labels, "relative", level)
    assert box_iou(moved.boxes, labels.boxes).mean() == pytest.approx(iou, abs=0.004)
    assert moved.segmentations() == labels.segmentations()


def test_shrink_moves_edges_in_and_no_object_vanishes():
    square = labels_of([SQUARE])
    small, core = noised(square, "shrink", 3), noised(square, "shrink", 50)
    assert (small.boxes.tolist(), small.area.tolist()) == ([[23, 33, 34, 34]], [34 * 34])
    assert core.boxes.tolist() == [[39.5, 49.5, 1, 1]] and 1 <= pixels(core.segmentations()[0]).sum() <= 9


def test_simplify_drops_clicks_and_stays_within_its_tolerance(labels):
    some = labels.take(np.arange(200))
    simple = noised(some, "simplify", 3)
    assert simple.polygons.vertex_counts.mean() < 0.8 * 14
    assert shapely.hausdorff_distance(simple.shapes(), some.shapes()).max() <= 2 * 3
    assert np.median(shapely.hausdorff_distance(simple.shapes(), some.shapes())) <= 3
    assert (simple.boxes == some.boxes).all()


def test_what_is_missing_at_one_level_is_at_a_higher_one(labels):
    some, more = (noised(labels, "missing", level).position for level in (0.1, 0.3))
    assert [len(some) / len(labels), len(more) / len(labels)] == pytest.approx([0.9, 0.7], abs=0.015)
    assert set(more) < set(some)


def test_class_flip_picks_each_other_class_alike(labels):
    steps = (noised(labels, "class-flip", 0.3).label - labels.label) % 3
    assert np.bincount(steps) / len(labels) == pytest.approx([0.7, 0.15, 0.15], abs=0.015)


def test_class_flip_never_picks_a_class_that_has_no_objects(tmp_path):
    content = scattered(images=10, classes=("cat", "dog"))
    content["categories"].append({"id": 9, "name": "animals"})
    noisekit_json(
        "noise", saved(tmp_path / "a.json", content), tmp_path / "b.json", "--noise", "class-flip", "--level", 1
    )
    flipped = read_coco(tmp_path / "b.json").labels.label
    assert flipped.tolist() == [1 - each["category_id"] for each in content["annotations"]]
    with pytest.raises(InputError, match="two or more classes"):
        noised(parse(document()).labels, "class-flip", 0.5)


def test_in_a_mix_each_image_has_one_annotator(labels):
    annotators = [{"noise": "uniform", "level": 2, "share": 3}, {"noise": "shrink", "level": 1}]
    boxes = labels.without_masks()
    growth = (noised(boxes, "mix", 2, annotators=annotators).boxes - boxes.boxes)[:, 2].round(1).reshape(-1, 6)
    assert set(growth.ravel()) == {8, -4} and (growth == growth[:, :1]).all()
    assert (growth == 8).mean() == pytest.approx(0.75, abs=0.04)


@pytest.mark.parametrize("name", ["uniform", "radial", "shrink", "mix"])
def test_the_expected_displacement_is_the_mean_one(labels, name):
    noise, copies = make_noise(name, 3), replace(labels.take(np.zeros(4000, int)), position=np.arange(4000))
    copies = replace(copies, image=np.arange(4000) % 1000)
    drawn, expected = add_noise(noise, copies, Draws(0)), noise.expected(copies.take(np.arange(1)))
    assert drawn.boxes.mean(axis=0) == pytest.approx(expected.boxes[0], abs=0.35)
    if name == "radial":
        assert drawn.polygons.xy.reshape(4000, -1, 2).mean(axis=0) == pytest.approx(expected.polygons.xy, abs=0.1)
