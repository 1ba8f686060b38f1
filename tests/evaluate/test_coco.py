import re

import pytest

from noisekit import api
from noisekit.errors import InputError
from noisekit.evaluate import score
from tests.support.labels import SQUARE, document, saved
from tests.support.results import parsed, pycocotools_on, random_study, without_boxes
from tests.support.sweeps import noisekit_json

FIGURES = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]


def scored(content, results):
    return score(*parsed(content, results))


@pytest.mark.parametrize(("kind", "iou_type"), [("box", "bbox"), ("mask", "segm")])
def test_eval_gives_cocoapis_published_figures(real_data, kind, iou_type):
    folder = real_data / "cocoapi-eval"
    section = (folder / "val2014_fake_eval_res.txt").read_text().split(f"type={iou_type}")[1]
    published = re.findall(r"\] = (\d\.\d{3})", section)[:12]
    results = folder / f"instances_val2014_fake{iou_type}100_results.json"
    scores = noisekit_json("eval", folder / "instances_val2014_100.json", results)
    assert [f"{scores[kind][name]:.3f}" for name in FIGURES] == published


@pytest.mark.parametrize("seed", range(3))
def test_equals_pycocotools(seed):
    content, results = random_study(seed)
    scores = scored(content, results)
    for kind, oracle in (
        ("box", pycocotools_on(content, results, "bbox")),
        ("mask", pycocotools_on(content, without_boxes(results), "segm")),
    ):
        assert [scores[kind][name] for name in FIGURES] == pytest.approx(oracle.stats, abs=1e-9)
        precision = oracle.eval["precision"][:, :, :3, 0, -1]
        assert list(scores[kind]["per_iou"].values()) == pytest.approx(precision.mean(axis=(1, 2)))
        assert list(scores[kind]["per_class"].values()) == pytest.approx([*precision.mean(axis=(0, 1)), None])


def test_tied_scores_do_not_depend_on_the_order_of_the_images():
    content, results = random_study(0)
    assert scored(content | {"images": content["images"][::-1]}, results) == scored(content, results)


def test_perfect_predictions_score_1_whatever_the_ids():
    content = document(*[{"id": 0, "image_id": "0", "category_id": 0}] * 3)
    content["images"][0]["id"] = content["categories"][0]["id"] = 0
    scores = scored(content, [each | {"score": 1} for each in content["annotations"]])
    assert (scores["box"]["AP"], scores["mask"]["AP"], scores["box"]["APs"]) == (1, 1, None)


def test_no_predictions_score_0():
    scores = scored(document(), [])
    assert (scores["box"]["AP"], scores["mask"]["AP"]) == (0, 0)


def test_without_masks_on_either_side_there_is_no_mask_score():
    box = {"image_id": 1, "category_id": 1, "bbox": [20, 30, 40, 40], "score": 1}
    assert scored(document(), [box])["mask"] is None
    assert scored(document({"segmentation": []}), [box | {"segmentation": [SQUARE]}])["mask"] is None


def test_an_object_without_a_mask_is_neither_hit_nor_missed():
    content = document({}, {"bbox": [70, 80, 20, 20], "segmentation": [], "area": 400})
    inside = {"image_id": 1, "category_id": 1, "segmentation": [[72, 82, 88, 82, 80, 98]], "score": 1}
    assert scored(content, [inside, content["annotations"][0] | {"score": 0.5}])["mask"]["AP"] == 1


@pytest.mark.parametrize("key", ["image_id", "category_id"])
def test_results_for_what_the_truth_lacks_are_refused(key):
    with pytest.raises(InputError, match=rf"results\.json: result 0: its {key} 5 is not among .* labels\.json"):
        scored(document(), [document()["annotations"][0] | {"score": 1, key: 5}])


@pytest.mark.parametrize(
    ("names", "given"),
    [
        (["a.jpg", "b.jpg"], {"image_id": "a"}),
        (["0007.jpg", "0001.jpg"], {"image_id": 7}),
        (["2.jpg", "1.jpg"], {"image_id": 2, "file_name": "2.jpg"}),
        (["2.jpg", "1.jpg"], {"image_id": 1}),
    ],
)
def test_results_may_name_an_image_by_its_files_stem(names, given):
    content = document()
    content["images"] = [content["images"][0] | {"id": n, "file_name": name} for n, name in enumerate(names, 1)]
    assert scored(content, [content["annotations"][0] | {"score": 1} | given])["box"]["AP"] == 1


def test_results_that_list_their_own_images_and_classes_are_matched_by_name(tmp_path):
    content = document({"image_id": 0}, {"image_id": 1, "category_id": 2, "bbox": [1, 1, 9, 9], "segmentation": []})
    content["images"] = [content["images"][0] | {"id": n, "file_name": f"{n}.jpg"} for n in range(3)]
    content["categories"] = [{"id": 1, "name": "dog"}, {"id": 2, "name": "cat"}]
    results = {
        "images": [each | {"id": each["id"] + 1} for each in content["images"]],
        "categories": [each | {"id": 3 - each["id"]} for each in content["categories"]],
        "annotations": [
            each | {"image_id": each["image_id"] + 1, "category_id": 3 - each["category_id"], "score": 1}
            for each in content["annotations"]
        ],
    }
    truth = saved(tmp_path / "truth.json", content)
    assert api.eval(truth, saved(tmp_path / "results.json", results))["box"]["AP"] == 1
    with pytest.raises(InputError, match="without a score, like labels"):
        api.eval(truth, truth)
