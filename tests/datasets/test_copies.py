"""Knowing copies by their look."""

import io

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noisekit.data.image_files import decode_small
from noisekit.datasets.copies.comparison import is_copy
from noisekit.datasets.copies.names import source_name
from noisekit.datasets.copies.search import copies_between, join_copies
from noisekit.datasets.copies.signatures import SIDE, signature_of
from tests.support import copies
from tests.support.copies import picture


def groups_of(images):
    return join_copies([signature_of(image) for image in images], np.arange(len(images)))


def from_files(paths):
    return [decode_small(path.read_bytes(), SIDE) for path in paths]


@pytest.mark.parametrize("edit", copies.EDITS, ids=lambda edit: edit.__name__)
def test_an_edited_picture_joins_its_original_and_no_other(edit):
    first, other, copy = groups_of([picture(0), picture(1), edit(picture(0), np.random.default_rng(0))])
    assert first == copy != other


def test_one_background_with_other_objects_is_no_copy():
    random = np.random.default_rng(0)
    views = [copies.with_objects(picture(0), picture(1), random, 0.15) for _ in range(6)]
    assert len(set(groups_of(views))) == 6


def test_tiles_that_overlap_by_a_third_are_no_copies():
    whole = picture(0, (400, 240))
    assert not is_copy(signature_of(whole.crop((0, 0, 240, 240))), signature_of(whole.crop((160, 0, 400, 240))))


def test_many_closer_copies_do_not_hide_a_further_one():
    turned = picture(0).rotate(20)
    images = [copies.as_jpeg(image, quality) for image in (picture(0), turned) for quality in range(80, 86)]
    assert len(set(groups_of(images))) == 1


def test_a_pan_is_one_group_but_its_far_end_is_no_copy_of_its_start():
    scene = picture(0, (600, 240))
    frames = [scene.crop((left, 0, left + 240, 240)) for left in range(0, 360, 45)]
    assert len(set(groups_of(frames))) == 1
    signatures = [signature_of(frame) for frame in frames]
    assert copies_between(signatures[1:], signatures[:1]).tolist() == [[0, 0]]


def test_a_deep_image_is_a_copy_of_its_export():
    grey = picture(0).convert("L")
    file = io.BytesIO()
    PIL.Image.fromarray(np.asarray(grey).astype(np.uint16) * 9 + 1000).save(file, "PNG")
    assert is_copy(signature_of(decode_small(file.getvalue(), SIDE)), signature_of(grey))


@settings(max_examples=25)
@given(st.integers(1, 200), st.integers(1, 200), st.integers(1, 40), st.sampled_from([0, 3, 255]), st.integers(0, 9))
def test_blank_tiny_and_regular_images_break_nothing(width, height, period, contrast, shift):
    rows, columns = np.mgrid[:height, :width]
    boards = [(rows // period + (columns + step) // period) % 2 * contrast for step in (0, shift)]
    with np.errstate(all="raise", under="ignore"):
        groups = groups_of([picture(0), *(PIL.Image.fromarray(board.astype(np.uint8)) for board in boards)])
    assert groups[0] not in groups[1:]


def test_no_images_have_no_copies():
    assert len(groups_of([])) == 0
    assert len(copies_between([], [signature_of(picture(0))])) == 0


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("train\\a.b_jpg.rf.08ed5bc06fa3bad3f9f8d7a90005219c.jpg", "a.b_jpg"),
        ("IMG_1_png.rf.Zk3X9aQ0bT7LmN2pR5sV.png", "IMG_1_png"),
        ("scan.rf.2.jpg", None),
    ],
)
def test_roboflows_names(name, source):
    assert source_name(name) == source


def test_roboflows_copies_are_found_without_their_names(real_data):
    paths = sorted((real_data / "strawberries/train").glob("image_*.jpg"))[:60]
    sources = np.array([source_name(path.name) for path in paths])
    groups = groups_of(from_files(paths))
    together = np.triu(groups[:, None] == groups, 1)
    expected = np.triu(sources[:, None] == sources, 1)
    assert together[expected].mean() >= 0.95
    assert not together[~expected].any()  # these are twenty berries on one white ground
