"""A refiner that really trains, through the commands."""

import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import safetensors.numpy

from noisekit import api
from noisekit.data.annotations import box_iou
from noisekit.data.coco import read_coco
from noisekit.datasets.shapes import write_shapes
from noisekit.errors import InputError, StoppedError
from tests.support.labels import document, saved
from tests.support.progress import stopping_at
from tests.support.sweeps import edit_json, noisekit, noisekit_json

pytestmark = pytest.mark.slow


@pytest.fixture
def data(tmp_path):
    write_shapes(tmp_path, "train", 24, seed=0)
    write_shapes(tmp_path, "test", 16, seed=1)
    return tmp_path


def mean_iou(first, second):
    return box_iou(*(read_coco(path).labels.boxes for path in (first, second))).mean()


def test_it_learns_repairs_noisy_boxes_and_leaves_good_ones(data):
    model, truth, noisy, mended = (data / name for name in ("model", "test.json", "noisy.json", "mended.json"))
    options = ["--images", data / "train", "--iterations", 110, "--batch-size", 16]
    assert noisekit_json("refine", "train", data / "train.json", model, *options)["steps"] == 110
    edit_json(
        truth, lambda content: [each.update(mine=[each["id"]], id=f"={each['id']}") for each in content["annotations"]]
    )

    api.noise(truth, noisy, noise="relative", level=0.4)
    done = noisekit_json("refine", "apply", model, noisy, mended, "--images", data / "test")
    assert mean_iou(truth, noisy) < 0.72 and mean_iou(truth, mended) > 0.85
    assert done["estimate"] == pytest.approx(0.4, abs=0.1)
    before, after = (json.loads(path.read_text()) for path in (noisy, mended))
    for content in (before, after):
        for each in content["annotations"]:
            del each["bbox"]
    assert before == after
    ious, page = [each["iou"] for each in done["most_moved"]], Path(done["report"])
    assert ious == sorted(ious) and page.with_name("moved-1.jpg").exists()
    assert page.with_name("moved.csv").read_text().splitlines()[1].startswith(f"'{done['most_moved'][0]['id']},")

    api.refine_apply(model, truth, mended, images=data / "test")
    weighed = mean_iou(truth, mended)
    api.refine_apply(model, truth, mended, images=data / "test", weigh=False)
    assert weighed > max(0.98, mean_iou(truth, mended))

    model.write_bytes(model.read_bytes()[:-9])
    assert (
        "not a whole refiner"
        in noisekit("refine", "apply", model, noisy, mended, "--images", data / "test", status=2).stderr
    )


def test_a_training_that_is_stopped_ends_as_an_unbroken_one(data, monkeypatch):
    monkeypatch.setattr("noisekit.refine.boxes.training.CALIBRATION_BOXES", 1)
    options = {"images": data / "train", "iterations": 6, "batch_size": 4}
    api.refine_train(data / "train.json", data / "whole", **options)
    with pytest.raises(StoppedError):
        api.refine_train(data / "train.json", data / "broken", **stopping_at(3), **options)
    assert api.refine_train(data / "train.json", data / "broken", **options)["resumed_from"] == 3
    assert (data / "broken").read_bytes() == (data / "whole").read_bytes()
    assert not list(data.glob("*.checkpoint"))


def test_pillow_is_given_only_pythons_own_numbers(data, monkeypatch):
    """From version 13.1, it refuses NumPy's."""
    crop = PIL.Image.Image.crop

    def strict_crop(image, box):
        assert {type(edge) for edge in box} <= {int, float}
        return crop(image, box)

    monkeypatch.setattr(PIL.Image.Image, "crop", strict_crop)
    monkeypatch.setattr("noisekit.refine.boxes.training.CALIBRATION_BOXES", 1)
    assert api.refine_train(data / "train.json", data / "model", images=data / "train", iterations=1)["steps"] == 1


def test_nothing_is_overwritten_or_trained_in_vain(data):
    safetensors.numpy.save_file({"weight": np.zeros(3)}, data / "detector")
    for name in ("test.json", "detector"):
        with pytest.raises(InputError, match="would be overwritten"):
            api.refine_train(data / "train.json", data / name, images=data / "train")
    with pytest.raises(InputError, match="cannot write it"):
        api.refine_train(data / "train.json", data / "test.json/model", images=data / "train")
    with pytest.raises(InputError, match="1 trusted boxes in 1 images"):
        api.refine_train(saved(data / "few.json", document()), data / "model")
    with pytest.raises(InputError, match="would be lost"):
        api.refine_apply(data / "model", data / "test.json", data / "test.json")
