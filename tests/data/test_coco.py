import codecs
import copy
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noisekit.analysis.forecast import Displacer
from noisekit.data.coco import encode_coco, parse_coco, read_coco, rewrite_coco
from noisekit.data.detections import parse_results
from noisekit.errors import InputError
from noisekit.evaluate import score
from noisekit.noise import NOISES, Draws, noised_chunks
from tests.support.labels import SQUARE, document, doughnut, labels_of, parse, pixels, rle_of
from tests.support.noises import at

CLEAN = parse(document()).labels.content_hash()


def test_a_clean_file_needs_no_repair():
    file = parse(document())
    assert file.repairs == {}
    assert file.labels.classes == ("dog",)
    assert file.labels.boxes.tolist() == [[20, 30, 40, 40]]
    assert file.labels.segmentations() == [[SQUARE]]


@pytest.mark.parametrize(
    ("untidy", "repair"),
    [
        ({"segmentation": SQUARE}, "not nested"),
        ({"segmentation": [SQUARE + SQUARE[:2]]}, "closed rings"),
        ({"segmentation": [SQUARE, [1, 2, 3, 4]]}, "under three points"),
        ({"segmentation": np.reshape(SQUARE, (-1, 2)).tolist()}, "lists of points"),
        ({"bbox": None}, "taken from their masks"),
        ({"bbox": [20, 30, 0, 0]}, "taken from their masks"),
        ({"bbox": [60, 70, -40, -40]}, "negative"),
        ({"area": 0}, "areas"),
        ({"area": None}, "areas"),
    ],
)
def test_an_untidy_object_reads_as_the_clean_one_and_is_counted(untidy, repair):
    file = parse(document(untidy))
    assert file.labels.content_hash() == CLEAN
    assert [count for what, count in file.repairs.items() if repair in what] == [1]


@pytest.mark.parametrize(
    "untidy",
    [
        {"image_id": "1"},
        {"category_id": 1.0},
        {"id": "x"},
        {"iscrowd": False},
        {"iscrowd": 0.0},
        {"iscrowd": "0"},
        {"bbox": ["20", "30", "40", "40"]},
    ],
)
def test_types_of_ids_and_numbers_do_not_matter(untidy):
    assert parse(document(untidy)).labels.content_hash() == CLEAN


def test_byte_order_mark_and_crlf(tmp_path):
    text = json.dumps(document(), indent=1).replace("\n", "\r\n")
    (tmp_path / "a.json").write_bytes(codecs.BOM_UTF8 + text.encode())
    assert read_coco(tmp_path / "a.json").labels.content_hash() == CLEAN


def test_classes_are_matched_by_name():
    content = document({"category_id": 0}, {"category_id": 10**12}, {"category_id": 5})
    content["categories"] = [{"id": 10**12, "name": "cafe\u0301"}, {"id": 0, "name": 7}, {"id": 5, "name": "café "}]
    labels = parse(content).labels
    assert [labels.classes[label] for label in labels.label] == ["7", "café", "café"]


def test_the_area_of_the_box_gives_way_to_the_masks():
    triangle = {"segmentation": [[20, 30, 60, 30, 20, 70]], "area": 1600}
    assert parse(document(triangle)).labels.area.tolist() == [800]


def test_the_area_of_a_pentagram_leaves_out_its_middle():
    angles = np.arange(5) * 4 * np.pi / 5
    ring = (50 + 40 * np.column_stack([np.cos(angles), np.sin(angles)])).ravel().tolist()
    assert labels_of([ring]).area[0] == pixels([ring]).sum()


def test_the_area_of_a_bow_tie_counts_both_lobes():
    assert labels_of([[20, 30, 60, 70, 60, 30, 20, 70]]).area[0] == pytest.approx(800, rel=0.03)


@pytest.mark.parametrize("ring", [[-30, 10, 50, -20, 130, 60, 50, 150], [-1e8, 20, 1e8, 20, 1e8, 50, -1e8, 50]])
def test_vertices_outside_the_image_are_cut_and_not_clamped(ring):
    (cut,) = labels_of([ring]).segmentations()
    assert min(cut[0]) >= 0 and max(cut[0][::2]) <= 100 and max(cut[0][1::2]) <= 120
    assert (pixels(cut) != pixels([np.clip(ring, -500, 500).tolist()])).sum() < 30


def test_both_forms_of_rle_are_one_object():
    mask = doughnut()
    changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
    runs = {"size": [120, 100], "counts": np.diff(changes, prepend=0, append=mask.size).tolist()}
    labels = labels_of(rle_of(mask), runs)
    assert labels.segmentations() == [rle_of(mask)] * 2
    assert labels.area.tolist() == [mask.sum()] * 2


@given(st.integers(0, 1000))
@settings(max_examples=25)
def test_a_traced_mask_is_drawn_as_the_same_pixels(seed):
    blocks = np.random.default_rng(seed).random((12, 10)) < 0.6
    mask = np.kron(blocks, np.ones((10, 10), bool))
    mask[5, 5] = not mask[5, 5]
    assert (pixels(labels_of(rle_of(mask)).outlines().to_lists()[0]) == mask).all()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"image_id": 9}, r"annotations\[1\]: its image_id 9 is not among the images"),
        ({"category_id": 9}, r"annotations\[1\]: its category_id 9"),
        ({"bbox": [1, 2, 3]}, r"annotations\[1\]: its bbox has 3 numbers"),
        ({"bbox": [1, 2, 3, "wide"]}, r"annotations\[1\].*bbox\[3\]"),
        ({"bbox": [1, 2, 3, "nan"]}, r"annotations\[1\].*bbox\[3\]"),
        ({"bbox": [1, 2, 3, float("nan")]}, r'NaN or infinite, in: .*"id": 2'),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "7 numbers"),
        ({"segmentation": {"size": [10, 10], "counts": [100]}}, "its RLE is 10 wide"),
        ({"segmentation": {"size": [120, 100], "counts": [99999, 5]}}, "its RLE is damaged"),
    ],
)
def test_a_wrong_object_is_named(fault, message):
    with pytest.raises(InputError, match=f"labels.json: .*{message}"):
        parse(document({}, fault))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (json.dumps(document()).encode()[:-40], "cut short"),
        (b"", "empty"),
        (json.dumps(document()).encode("utf-16"), "UTF-8"),
        (b'{"images": [],}', "line 1 is not valid JSON"),
        (b'[{"image_id": 1}]', "results file"),
        (b'{"shapes": []}', "no 'images'"),
        (b'{"a": ' + b"[" * 5_000_000, "nested too deeply"),
        (json.dumps(document({"iscrowd": 1})).encode(), "set iscrowd to 0"),
    ],
    ids=range(8),
)
def test_a_wrong_file_is_explained(data, message):
    with pytest.raises(InputError, match=message):
        parse_coco(data, "labels.json")


def test_two_images_with_one_id_are_ambiguous():
    content = document()
    content["images"].append(content["images"][0] | {"file_name": "b.jpg"})
    with pytest.raises(InputError, match=r"'a\.jpg' and 'b\.jpg' share the image id 1"):
        parse(content)


def test_written_labels_read_back_the_same():
    labels = labels_of([SQUARE, [1, 1, 9, 1, 5, 8]], rle_of(doughnut()))
    again = parse_coco(encode_coco(labels), "again")
    assert (again.labels.content_hash(), again.repairs) == (labels.content_hash(), {})


values = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 200) | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=9) | st.dictionaries(st.sampled_from(["size", "counts"]), inner),
)
rings = st.lists(st.lists(st.sampled_from([-5, 0, 0.001, 10, 50, 100, 1e8]), max_size=12), max_size=3)


@given(st.data())
@settings(max_examples=300)
def test_any_input_gives_labels_or_a_clear_error(data):
    content = copy.deepcopy(document({}, {"segmentation": data.draw(rings)}, {"segmentation": rle_of(doughnut())}))
    item = data.draw(st.sampled_from([content, *content["images"], *content["categories"], *content["annotations"]]))
    item[data.draw(st.sampled_from([*item, "extra"]))] = data.draw(values)
    try:
        file = parse(content)
    except InputError as error:
        assert str(error).startswith("labels.json: ")
        return
    for name in NOISES.keys() - {"class-flip", "missing"}:
        rewrite_coco(file, noised_chunks(at(name, 0.2), file.labels, Draws(0)), (output := io.BytesIO()).write)
        assert len(json.loads(output.getvalue())["annotations"]) == len(content["annotations"])


@given(st.data())
@settings(max_examples=150)
def test_any_results_give_scores_or_a_clear_error(data):
    truth, masks = parse(document()), [data.draw(rings), rle_of(doughnut())]
    results = [document()["annotations"][0] | {"score": 1, "segmentation": mask} for mask in masks]
    item = data.draw(st.sampled_from(results))
    item[data.draw(st.sampled_from(list(item)))] = data.draw(values)
    try:
        found = parse_results(json.dumps(results).encode(), "results.json", truth)
    except InputError as error:
        assert str(error).startswith("results.json")
        return
    assert 0 <= score(truth.labels, Displacer(truth.labels, found).displaced(at("uniform", 0.2)))["box"]["AP"] <= 1


@pytest.mark.parametrize("content", [document(), document()["annotations"]])
def test_labels_are_not_taken_for_results(content):
    with pytest.raises(InputError, match=r"^results\.json has objects without a score, like labels\."):
        parse_results(json.dumps(content).encode(), "results.json", parse(document()))


def test_only_a_missing_score_marks_a_file_as_labels():
    results = [document()["annotations"][0] | {"score": "high"}]
    with pytest.raises(InputError, match="Correct the value"):
        parse_results(json.dumps(results).encode(), "field `score`.json", parse(document()))
