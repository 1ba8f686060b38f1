"""What dense images and LVIS's fields do to a plan's keys, and `eval` on a run's predictions. Nothing here trains."""

import json
import os
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from noisekit import api
from noisekit.data.coco import numbered
from noisekit.data.detections import Detections
from noisekit.errors import InputError
from noisekit.storage import documents
from noisekit.storage.store import open_store
from noisekit.sweep.prepare import prepare
from noisekit.sweep.results.scoring import Scorer
from noisekit.sweep.run_folder import RunFolder
from noisekit.sweep.schema import load_sweep
from noisekit.trainers.contract import DataShape
from noisekit.trainers.mmdet.options import RecipeOptions
from noisekit.trainers.mmdet.recipes import RECIPES
from tests.support.labels import crowded, saved
from tests.support.sweeps import edit_json, write_sweep


@pytest.fixture
def sweep(tmp_path):
    return write_sweep(tmp_path)


def planned(sweep, *overrides):
    return prepare(load_sweep(sweep, overrides), open_store(sweep.parent / "store"), write=False)


def changed_keys(before, after):
    return [name for name in ("runs", "test_pixels", "test_labels") if getattr(before, name) != getattr(after, name)]


def crowd_first_image(path, objects):
    def change(content):
        others = [each for each in content["annotations"] if each["image_id"] != 1]
        content["annotations"] = others + crowded(objects)["annotations"]

    edit_json(path, change)


def with_predictions(plan, dataset, jitter=0.0):
    """Store the test objects as the first run's predictions, and give the file."""
    labels = dataset.labels("test").labels
    random = np.random.default_rng(0)
    boxes = labels.boxes + random.normal(0, jitter, labels.boxes.shape)
    detections = Detections(labels.image, labels.label, boxes, random.random(len(labels)), labels.drawn())
    folder = RunFolder(dataset.store, plan, plan.runs[0])
    documents.write(
        dataset.store, folder.key(folder.predictions), numbered(labels) | {"annotations": detections.to_results()}
    )
    return dataset.store.path(folder.key(folder.predictions))


@pytest.mark.parametrize(
    ("recipe", "objects", "proposals_in_training", "proposals", "detections"),
    [
        ("tiny", 50, 50, 50, 100),
        ("tiny", 51, 150, 150, 150),
        ("tiny-cascade", 300, 600, 600, 600),
        ("paper", 100, 1000, 1000, 100),
        ("standard", 300, 1000, 1000, 600),
        ("cascade", 1200, 2000, 2400, 2400),
    ],
)
def test_a_builtin_recipes_caps_follow_the_data(recipe, objects, proposals_in_training, proposals, detections):
    shape = DataShape(classes=1, masks=True, images=10, most_to_learn=objects, most_to_find=objects)
    model = RecipeOptions(name=recipe).for_data(shape).recipe.model
    assert model["train_cfg"]["rpn_proposal"]["max_per_img"] == proposals_in_training
    assert model["test_cfg"]["rpn"]["nms_pre"] >= model["test_cfg"]["rpn"]["max_per_img"] == proposals
    assert model["test_cfg"]["rcnn"]["max_per_img"] == detections


def test_a_users_config_keeps_its_caps_and_says_so():
    options = RecipeOptions(name="mine.py", config=RECIPES["tiny"])
    sparse = DataShape(classes=1, masks=True, images=10, most_to_learn=50, most_to_find=50)
    dense = replace(sparse, most_to_learn=300, most_to_find=300)
    assert options.for_data(dense) == options.for_data(sparse)
    assert not options.notes(sparse)
    assert "at most 50 objects in an image, and one image has 300" in options.notes(dense)[0]


def test_a_dense_test_image_is_predicted_again_but_nothing_trains(sweep, tmp_path):
    before, _ = planned(sweep)
    crowd_first_image(tmp_path / "test.json", 300)
    after, _ = planned(sweep)
    assert changed_keys(before, after) == ["test_pixels", "test_labels"]
    assert after.trainer.recipe.model["test_cfg"]["rcnn"]["max_per_img"] == 600


@pytest.mark.parametrize(("cap", "ap"), [(None, 1), (100, 34 / 101)])
def test_a_plan_keeps_to_its_cap(sweep, tmp_path, cap, ap):
    """Those of release 0.1.0 have 100, so that a run which ends now scores as its fellows did."""
    edit_json(tmp_path / "test.json", lambda content: content.update(annotations=crowded(300)["annotations"]))
    plan, dataset = planned(sweep)
    plan = msgspec.structs.replace(plan, detection_cap=cap or plan.detection_cap)
    with_predictions(plan, dataset)
    result = Scorer(dataset, plan).result(plan.runs[0])
    assert result.scores["box"]["AP"] == pytest.approx(ap)
    assert np.nanmax(result.replicates["box"][0]) == pytest.approx(ap)


def test_lvis_fields_change_only_the_key_of_the_scores(sweep, tmp_path):
    def add_fields(absent):
        for split in ("train", "test"):
            edit_json(tmp_path / f"{split}.json", lambda content: content["images"][0].update(neg_category_ids=absent))
        return planned(sweep)

    plain, _ = planned(sweep)
    federated, _ = add_fields([])
    edited, dataset = add_fields([1])
    assert changed_keys(plain, federated) == changed_keys(federated, edited) == ["test_labels"]
    assert Scorer(dataset, edited).test.labels.images[0].absent == {"triangle"}


@pytest.mark.parametrize(
    ("truth", "overrides"),
    [("test.json", ["dataset.classes=disc"]), ("train.json", ["dataset.test=", "dataset.split={test: 0.3}"])],
)
def test_eval_on_a_runs_predictions_gives_its_scores(sweep, tmp_path, truth, overrides):
    plan, dataset = planned(sweep, *overrides)
    predictions = with_predictions(plan, dataset, jitter=3)
    reported = Scorer(dataset, plan).scores(plan.runs[0])
    assert 0.3 < reported["box"]["AP"] < 0.95
    assert api.eval(tmp_path / truth, predictions) == reported
    forecast = api.forecast(tmp_path / truth, predictions, noise="uniform", levels=[0], out=tmp_path / "page")
    assert forecast["forecast"][0]["box"]["AP"] == pytest.approx(reported["box"]["AP"], abs=0.01)


def test_another_tools_results_narrow_the_classes_but_not_the_images(sweep, tmp_path, caplog):
    content = json.loads((tmp_path / "test.json").read_text())
    label = content["annotations"][0]["category_id"]
    objects = [each for each in content["annotations"] if each["category_id"] == label]
    hits = [each | {"score": 1} for each in objects if each["image_id"] == 1]
    results = {"images": content["images"][:1], "categories": [content["categories"][label - 1]], "annotations": hits}
    scores = api.eval(tmp_path / "test.json", saved(tmp_path / "results.json", results))
    assert scores["box"]["AR100"] == pytest.approx(len(hits) / len(objects))
    assert len(hits) < len(objects)
    assert "does not list these classes" in caplog.text

    reader, writer = os.pipe()
    with os.fdopen(reader), os.fdopen(writer, "w") as pipe:
        json.dump(results, pipe)
        pipe.close()
        with pytest.raises(InputError, match="Save it as a file"):
            api.eval(tmp_path / "test.json", f"/dev/fd/{reader}")


def test_results_that_name_other_classes_or_images_are_not_scored_by_their_ids(sweep, tmp_path):
    content = json.loads((tmp_path / "test.json").read_text())
    results = content | {"annotations": [each | {"score": 1} for each in content["annotations"]]}
    renamed = [each | {"name": each["name"].title()} for each in content["categories"]]
    elsewhere = [each | {"file_name": f"other-{each['id']}.jpg"} for each in content["images"]]
    for change, message in [({"categories": renamed}, "finds the class"), ({"images": elsewhere}, "none of them")]:
        with pytest.raises(InputError, match=message):
            api.eval(tmp_path / "test.json", saved(tmp_path / "results.json", results | change))
