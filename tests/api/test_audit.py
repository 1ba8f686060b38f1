import csv
import json
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from noisekit import api
from noisekit.errors import InputError
from tests.support.labels import ODD_NAMES, document, saved, scattered
from tests.support.sweeps import edit_json, noisekit, noisekit_json


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clean(tmp_path):
    return saved(tmp_path / "clean.json", scattered())


def noised(source, noise, level, **options):
    api.noise(source, target := Path(f"{noise}-{level}.json"), noise=noise, level=level, seed=5, **options)
    return target


def test_figures_by_hand(tmp_path):
    boxes = [[10, 10, 20, 20], [50, 10, 40, 40], [10, 60, 20, 20], [60, 80, 30, 30]]
    first = document(*({"bbox": box, "area": box[2] * box[3], "segmentation": []} for box in boxes))
    first["categories"] = [{"id": number, "name": name} for number, name in enumerate(ODD_NAMES, 1)]
    changed = [
        {"bbox": [9, 10, 24, 20]},
        {"bbox": boxes[1]},
        {"bbox": boxes[2], "category_id": 3},
        {"bbox": [0, 100, 9, 9]},
    ]
    second = first | document(*(each | {"segmentation": [], "image_id": 8, "area": None} for each in changed))
    second |= {"categories": first["categories"][::-1]}
    second["images"] = [
        first["images"][0] | {"id": n, "file_name": name} for n, name in ((8, "day\\a.jpg"), (9, "b.jpg"))
    ]
    PIL.Image.new("RGB", (100, 120), "red").save(tmp_path / "a.jpg")
    files = saved(tmp_path / "a.json", first), saved(tmp_path / "b.json", second)

    found = noisekit_json("audit", *files, "--images", tmp_path)
    assert [found[key] for key in ("pairs", "relabelled", "missing", "extra", "unshared_images")] == [
        2,
        1,
        1,
        1,
        [0, 1],
    ]
    assert [found["box"][key] for key in ("mean_iou", "bias", "spread")] == pytest.approx([(20 / 24 + 1) / 2, 0.5, 1])
    assert (found["by_size"]["small"]["box"]["bias"], found["by_size"]["medium"]["box"]["bias"]) == (1, 0)
    assert found["confusions"] == [{"from": ODD_NAMES[0], "to": ODD_NAMES[2], "objects": 1}]
    page = Path(found["report"])
    assert "<b>x" not in page.read_text() and "worst-1.jpg" in page.read_text()
    assert PIL.Image.open(page.with_name("worst-1.jpg")).getpixel((140, 140))[0] > 240
    rows = list(csv.DictReader(page.with_name("objects.csv").open()))
    assert [row["outcome"] for row in rows] == ["relabelled", "missing", "extra", "matched", "matched"]
    assert (rows[0]["other_class"], rows[3]["right"]) == ("'=1+1 ../", "3.0")
    assert "1 are missing" in noisekit("audit", *files).stdout


CASES = [("uniform", 1), ("uniform", 8), ("radial", 1), ("radial", 5), ("relative", 0.1), ("relative", 0.5)]


@pytest.mark.parametrize(
    ("noise", "level"), [*CASES, ("shrink", 2), ("simplify", 3), ("missing", 0.4), ("class-flip", 0.4)]
)
def test_a_noised_copy_gives_back_its_noise_and_level(clean, noise, level):
    found = api.audit(clean, noised(clean, noise, level))["nearest"]
    assert (found["noise"], found["level"], found["fits"]) == (noise, pytest.approx(level, rel=0.1), True)


@pytest.mark.parametrize(("noise", "level"), CASES)
def test_the_same_on_cocos_crowded_photographs(real_data, noise, level):
    source = real_data / "coco-sample/annotations/instances_val2017.json"
    found = api.audit(source, noised(source, noise, level))["nearest"]
    assert (found["noise"], found["level"]) == (noise, pytest.approx(level, rel=0.1))


def test_a_file_agrees_with_itself(clean):
    found = api.audit(clean, clean)
    assert (found["box"]["mean_iou"], found["mask"]["mean_iou"], found["nearest"]["noise"]) == (
        pytest.approx(1),
        1,
        None,
    )


def test_auditing_a_replay_gives_back_the_statistics_that_it_was_made_from(clean, tmp_path):
    sloppy = clean
    for noise, level in (("radial", 3), ("relative", 0.1), ("missing", 0.15), ("class-flip", 0.1)):
        sloppy = noised(sloppy, noise, level)
    first = api.audit(clean, sloppy, out="first")
    others = saved(tmp_path / "others.json", scattered(images=300, seed=1))
    again = api.audit(others, noised(others, "replay", 1, audit="first/audit.json"))
    for key in ("missing", "relabelled"):
        assert again[key] / again["objects"] == pytest.approx(first[key] / first["objects"], abs=0.025)
    for before, after in [(first, again), *((first["by_size"][s], again["by_size"][s]) for s in ("small", "medium"))]:
        for kind, keys in (("box", ("bias", "spread")), ("mask", ("bias", "distance"))):
            assert after[kind]["mean_iou"] == pytest.approx(before[kind]["mean_iou"], abs=0.015)
            assert [after[kind][key] for key in keys] == pytest.approx([before[kind][key] for key in keys], rel=0.12)


def test_the_cost_of_a_bias_is_its_forecast(clean, tmp_path):
    random = np.random.default_rng(0)
    results = [
        each | {"bbox": (each["bbox"] + random.normal(0, 1, 4)).tolist(), "segmentation": None, "score": 1}
        for each in json.loads(clean.read_text())["annotations"]
    ]
    path = saved(tmp_path / "results.json", results)
    cost = api.audit(clean, noised(clean, "uniform", 3), results=path)["cost"]
    before, after = (row["box"]["AP"] for row in api.forecast(clean, path, noise="uniform", levels=[0, 3])["forecast"])
    assert cost["systematic"] == {"box": pytest.approx(before - after, abs=0.002)} and before - after > 0.1
    assert "only the errors' bias" in cost["unknown"][0]


@pytest.mark.parametrize("scatter", [0, 2])
def test_the_cost_and_a_replay_follow_errors_that_only_some_classes_have(tmp_path, scatter):
    content = scattered(images=60, classes=[f"class {number}" for number in range(20)])
    clean = saved(tmp_path / "clean.json", content)
    random = np.random.default_rng(0)

    def loose(objects, scatter):
        boxes = np.array([each["bbox"] for each in objects]) + random.normal(0, scatter, (len(objects), 4))
        boxes[[each["category_id"] < 8 for each in objects]] += [-10, -10, 20, 20]
        return [each | {"bbox": box, "segmentation": []} for each, box in zip(objects, boxes.tolist(), strict=True)]

    results = [
        each | {"bbox": (each["bbox"] + random.normal(0, 1.5, 4)).tolist(), "score": 1, "segmentation": []}
        for each in content["annotations"]
    ]
    learnt = api.eval(clean, saved(tmp_path / "learnt.json", loose(results, 0)))["box"]["AP"]
    kept = [each for each in loose(content["annotations"], scatter) if each["category_id"] != 19]
    delivery = saved(tmp_path / "delivery.json", content | {"annotations": kept})
    cost = api.audit(clean, delivery, results=saved(tmp_path / "results.json", results), out="page")["cost"]
    assert cost["systematic"]["box"] == pytest.approx(cost["clean"]["box"] - learnt, rel=0.1)

    by_class = api.audit(clean, noised(clean, "replay", 1, audit="page/audit.json"))["by_class"]
    biases = [by_class[f"class {number}"]["box"]["bias"] for number in range(19)]
    assert biases == pytest.approx([10] * 8 + [0] * 11, abs=1.5)
    assert by_class["class 19"]["pairs"] == 0


@pytest.mark.parametrize("change", [{"matched_labels": [0]}, {"classes": []}, {"fate_labels": [9] * 12}])
def test_an_audit_whose_labels_do_not_fit_its_errors_is_refused(tmp_path, change):
    clean = saved(tmp_path / "clean.json", scattered(images=2))
    api.audit(clean, clean, out="page")
    edit_json(Path("page/audit.json"), lambda content: content["errors"].update(change))
    with pytest.raises(InputError, match="label"):
        noised(clean, "replay", 1, audit="page/audit.json")


def test_masks_that_were_not_audited_have_no_cost_and_grown_ones_are_not_simplified(tmp_path):
    content = scattered(images=12)
    clean, grown = (saved(tmp_path / name, content) for name in ("clean.json", "grown.json"))
    results = saved(tmp_path / "results.json", [each | {"score": 1} for each in content["annotations"]])
    loose = json.loads(noised(clean, "uniform", 3).read_text())["annotations"]
    boxes = saved(tmp_path / "boxes.json", content | {"annotations": [each | {"segmentation": []} for each in loose]})
    cost = api.audit(clean, boxes, results=results)["cost"]
    assert list(cost["systematic"]) == ["box"] and "No masks were audited" in cost["unknown"][-1]
    assert api.audit(clean, clean, results=results)["cost"]["systematic"] == {"box": 0, "mask": 0}

    masks = [
        old | {"segmentation": new["segmentation"]} for old, new in zip(content["annotations"], loose, strict=True)
    ]
    assert not api.audit(clean, saved(grown, content | {"annotations": masks}))["nearest"]["fits"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda content: content["images"][0].update(file_name="z.jpg"), "share no image name"),
        (lambda content: content["categories"][0].update(name="0"), "share no class name: dog against 0"),
        (lambda content: content["images"][0].update(width=200), "Export both at one size"),
        (lambda content: content["images"].append(content["images"][0] | {"id": 2}), "under two ids"),
    ],
)
def test_passes_that_cannot_be_compared_are_refused(tmp_path, change, message):
    first, second = (saved(tmp_path / name, document()) for name in ("a.json", "b.json"))
    edit_json(second, change)
    with pytest.raises(InputError, match=message):
        api.audit(first, second)


def test_an_empty_pass_lacks_everything(tmp_path):
    full, empty = saved(tmp_path / "a.json", document()), saved(tmp_path / "b.json", document() | {"annotations": []})
    assert (api.audit(full, empty)["missing"], api.audit(empty, full)["extra"], api.audit(empty, empty)["box"]) == (
        1,
        1,
        None,
    )
