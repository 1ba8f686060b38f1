import base64
import io
import json
import shutil
import zipfile
from typing import get_args

import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from noisekit import api
from noisekit.data import Format
from noisekit.data.formats import READERS
from noisekit.errors import InputError
from noisekit.storage.sources import read_labels
from tests.support.labels import document, iou, pixels
from tests.support.official import street, voc_xml, write_cityscapes, write_image


def write(root, files):
    for number, (name, content) in enumerate(files.items()):
        if content is None:
            write_image(root / name, number)
        else:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def objects_of(file):
    labels = file.labels
    return [
        (labels.images[image].file_name, labels.classes[label], box)
        for image, label, box in zip(labels.image, labels.label, labels.boxes.tolist(), strict=True)
    ]


def test_a_cityscapes_instance_is_its_polygon_minus_the_later_ones(tmp_path):
    file = read_labels(write_cityscapes(tmp_path, train=1, val=0) / "gtFine/train")
    name = "town/town_000000_000019_leftImg8bit.png"
    assert objects_of(file) == [(name, "car", [20.5, 40.5, 80, 60]), (name, "person", [100.5, 20.5, 40, 90])]
    assert file.labels.polygons.ring_counts.tolist() == [2, 1]
    assert file.labels.area.tolist() == [75 * 60, 40 * 90]
    assert file.repairs == {
        "groups, which are crowds, left out": 1,
        "deleted objects, left out": 1,
        "objects that are fully covered, left out": 1,
    }
    # The official masks are painted in order, with each polygon's own outline included.
    painted = PIL.Image.new("L", (256, 128))
    for number, each in enumerate(street(0)[:-1]):
        PIL.ImageDraw.Draw(painted).polygon(list(map(tuple, each["polygon"])), fill=number)
    assert iou(pixels(file.labels.segmentations()[0], 256, 128), np.asarray(painted) == 2) > 0.94


def test_voc_counts_from_1_and_ignores_difficult_objects_and_parts(tmp_path):
    head = "<part><name>head</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>3</xmax><ymax>3</ymax></bndbox></part>"
    hard = ("dog", (30, 20, 39.5, 29), "<difficult>1</difficult>")
    files = {
        "Annotations/a.xml": voc_xml("renamed-since.jpg", ("person", (1, 1, 10, 20), head), hard),
        "Annotations/b.xml": "\ufeff" + voc_xml("b.jpg", ("café", (0, 5, 4, 5), ""), size=(0, 0)),
        "JPEGImages/a.jpg": None,
        "JPEGImages/b.jpg": None,
    }
    file = read_labels(write(tmp_path, files) / "Annotations")
    assert objects_of(file) == [
        ("a.jpg", "person", [0, 0, 10, 20]),
        ("a.jpg", "dog", [29, 19, 10.5, 10]),
        ("b.jpg", "café", [0, 4, 4, 1]),
    ]
    assert (file.labels.crowd.tolist(), file.labels.images[1].width, file.labels.is_segmented) == (
        [False, True, False],
        64,
        False,
    )


YOLO = {
    "data.yaml": "names: [no, 007]\nnc: 2\n",
    "README.roboflow.txt": "Exported in 2024",
    "train/labels/a.txt": "0 0.5 0.5 0.25 0.5\r\n\r\n1\t0 0 0.5 0 0.5 1e0\r\n",
    "train/labels/b.txt": "",
    "train/images/a.jpg": None,
    "train/images/b.png": None,
    "train/images/c.jpg": None,
}


@pytest.mark.parametrize("entry", ["train/labels", "train", ".", "data.yaml", "zipped"])
def test_yolo_boxes_and_polygons_from_any_entry_point(tmp_path, entry):
    root = write(tmp_path / "export", YOLO)
    file = read_labels(
        shutil.make_archive(tmp_path / "export", "zip", root) + "/train/labels" if entry == "zipped" else root / entry
    )
    assert [(name[-5:], *rest) for name, *rest in objects_of(file)] == [
        ("a.jpg", "no", [24, 12, 16, 24]),
        ("a.jpg", "007", [0, 0, 32, 48]),
    ]
    assert file.labels.segmentations() == [[], [[0, 0, 32, 0, 32, 48]]]
    assert (len(file.labels.images), list(file.repairs.values())) == (3, [1])


def test_darknet_keeps_labels_images_and_names_in_one_folder(tmp_path):
    files = {"classes.txt": "\ufeffcat\r\ndog\r\n", "a.txt": "1 0.5 0.5 1 1 0.93", "a.jpg": None, "._a.txt": b"\0\5"}
    assert objects_of(read_labels(write(tmp_path, files))) == [("a.jpg", "dog", [0, 0, 64, 48])]


def test_a_whole_yolo_export_says_that_its_splits_were_joined(tmp_path):
    repairs = read_labels(write(tmp_path, YOLO | {"valid/images/d.jpg": None}) / "data.yaml").repairs
    assert repairs["images of several splits (train, valid), read as one set"] == 4


def test_zip_files_as_macos_and_powershell_write_them(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("train\\cafXX.json", json.dumps(document()))
    (tmp_path / "export.zip").write_bytes((tmp_path / "export.zip").read_bytes().replace(b"XX", "é".encode()))
    assert len(read_labels(tmp_path / "export.zip/train/café.json").labels) == 1


@pytest.mark.parametrize("point", ["<x{0}>{1}</x{0}><y{0}>{2}</y{0}>", "<pt><x>{1}</x><y>{2}</y></pt>"])
def test_voc_polygons(tmp_path, point):
    ring = "".join(point.format(number, *xy) for number, xy in enumerate([(1, 1), (9, 1), (9, 9)], 1))
    write(tmp_path, {"a.xml": voc_xml("a.jpg", ("dog", (1, 1, 10, 10), f"<polygon>{ring}</polygon>"))})
    assert read_labels(tmp_path).labels.segmentations() == [[[1, 1, 9, 1, 9, 9]]]


def sheet(*shapes):
    return json.dumps(
        {"version": "5.4", "shapes": shapes, "imagePath": "..\\a.jpg", "imageWidth": 100, "imageHeight": 120}
    )


def test_labelme_shapes_and_groups(tmp_path):
    PIL.Image.new("1", (6, 4), 1).save(png := io.BytesIO(), "PNG")
    triangle = [[1, 1], [9, 1], [9, 9]]
    content = sheet(
        {"label": "dog", "points": triangle, "group_id": 1, "shape_type": "polygon"},
        {"label": "box", "points": [[40, 50], [20, 10]], "group_id": None, "shape_type": "rectangle"},
        {"label": "dog", "points": (np.array(triangle) + 20).tolist(), "group_id": 1},
        {"label": "ball", "points": [[50, 50], [56, 58]], "shape_type": "circle"},
        {
            "label": "blob",
            "points": [[70, 80], [75, 83]],
            "shape_type": "mask",
            "mask": base64.b64encode(png.getvalue()).decode(),
        },
        {"label": "eye", "points": [[5, 5]], "shape_type": "point"},
    )
    file = read_labels(write(tmp_path, {"a.json": content}))
    boxes = {"dog": [1, 1, 28, 28], "box": [20, 10, 20, 40], "ball": [40, 40, 20, 20], "blob": [70, 80, 6, 4]}
    assert objects_of(file) == [("a.jpg", name, pytest.approx(box)) for name, box in boxes.items()]
    assert file.labels.has_mask.tolist() == [True, False, True, True]
    assert file.labels.area == pytest.approx([64, 800, 314, 24], rel=0.15)
    assert file.repairs == {"points and lines, which have no area, left out": 1}
    assert objects_of(read_labels(tmp_path / "a.json")) == objects_of(file)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (YOLO | {"train/labels/b.txt": "0 .5 .5 .1 .1\n2 .5 .5 .1 .1"}, r"b\.txt: line 2: there is no class 2"),
        (YOLO | {"train/labels/b.txt": "0 32 24 10 10"}, "not pixels"),
        (YOLO | {"train/labels/b.txt": "0 0,5 0,5 0,1 0,1"}, "decimal points"),
        (YOLO | {"train/labels/b.txt": "0 .5 .5 .1 nan"}, "shares of the image"),
        (YOLO | {"train/labels/z.txt": "0 .5 .5 .1 .1"}, r"z\.txt has no image"),
        (YOLO | {"a.xml": voc_xml("a.jpg")}, "holds voc and yolo files"),
        ({"a.xml": voc_xml("a.jpg", ("dog", (1, 1, "wide", 5), ""))}, r"a\.xml: <bndbox/xmax> is 'wide'"),
        ({"a.xml": voc_xml("a.jpg")[:-5]}, r"a\.xml: unclosed token"),
        ({"a.json": sheet({"label": "dog"})}, r"a\.json: .*points"),
        ({"a.json": json.dumps(document()), "b.json": json.dumps(document())}, "several JSON files"),
        ({"notes.md": "hello"}, "found no COCO, Cityscapes"),
    ],
    ids=range(11),
)
def test_a_wrong_export_is_explained(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_labels(write(tmp_path, files))


SAMPLES = {
    "a.txt": "0 0.5 0.5 0.25 0.5\n1 0 0 0.5 0 0.5 1",
    "classes.txt": "cat\ndog",
    "a.xml": '<?xml version="1.0" encoding="utf-8"?>' + voc_xml("a.jpg", ("dog", (1, 1, 10, 20), "")),
    "a.json": sheet({"label": "dog", "points": [[1, 1], [9, 1], [9, 9]], "shape_type": "circle", "group_id": 2}),
    "a_gtFine_polygons.json": json.dumps({"imgHeight": 128, "imgWidth": 256, "objects": street(0)}),
}


@given(st.sampled_from(list(SAMPLES)), st.data())
@settings(max_examples=300)
def test_any_damage_gives_labels_or_a_clear_error(tmp_path_factory, name, data):
    text = SAMPLES[name].encode()
    at = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.sampled_from([b"", b"-", b"0", b"99999", b"e9", b"e400", b"\xff", b"\0", b'"', b"[", b" "]))
    files = {"a.jpg": None, name: text[:at] + junk + text[at + data.draw(st.integers(0, 3)) :]}
    root = write(
        tmp_path_factory.mktemp("fuzz"), {"a.txt": SAMPLES["a.txt"]} | files if name == "classes.txt" else files
    )
    try:
        assert np.isfinite(read_labels(root).labels.boxes).all()
    except InputError as error:
        assert str(root) in str(error)


def test_convert_keeps_what_the_file_held_and_mends_its_ids(tmp_path):
    content = document(
        {"id": 0, "image_id": "7", "note": "kept", "area": 0}, {"id": 0, "image_id": 7, "category_id": 4}
    )
    content["images"][0] |= {"id": "7", "file_name": "sub\\a.jpg", "license": 3}
    content["categories"] += [{"id": 4, "name": "dog"}]
    (tmp_path / "in.json").write_text(json.dumps(content | {"licenses": [{"id": 3}]}))
    api.convert(tmp_path / "in.json", tmp_path / "out.json")
    expected = document({"image_id": 7, "note": "kept"}, {"image_id": 7}) | {"info": {}, "licenses": [{"id": 3}]}
    expected["images"][0] |= {"id": 7, "file_name": "sub/a.jpg", "license": 3}
    assert json.loads((tmp_path / "out.json").read_text()) == expected


def test_check_lists_every_fault_of_the_images(tmp_path):
    content = document({"bbox": [80, 90, 10, 10]}, {"area": 0}, width=64, height=48)
    content["images"] += [{"id": n, "file_name": f"{n}.jpg", "width": 64, "height": 50} for n in (2, 3, 4)]
    root = write(tmp_path, {"labels.json": json.dumps(content), "a.jpg": None, "2.jpg": None, "3.jpg": "text"})
    found = api.check(root / "labels.json", images=root)
    assert (found["images"], found["images_without_objects"], found["objects"]) == (4, 3, 2)
    for lines, words in [
        (found["errors"], ["are missing, such as '4.jpg'", "listed as 64x50", "3.jpg: cannot decode"]),
        (found["warnings"], ["far from their masks", "without area", "too few for a slope"]),
    ]:
        assert [word in line for word, line in zip(words, lines, strict=True)] == [True] * 3
    assert api.check(root / "labels.json")["errors"] == []


EXPORTS = """cvat_boxes.json cvat_shaped_wrong_boxes.json datumaro_fixture_val.json labelme2coco_tony607.json
labelstudio_polygons.json lvis_val_100.json makesense.json panopticapi_rle_instances.json roboflow_boxes.json
via_coco_polygons.json voc"""


@pytest.mark.parametrize("name", EXPORTS.split())
def test_a_real_export_loses_nothing_and_scores_1_against_itself(real_data, tmp_path, name):
    source, clean = real_data / "exports" / name, tmp_path / "clean.json"
    if source.is_dir():
        originals, count = [], sum(path.read_text().count("<object>") for path in source.iterdir())
    else:
        originals = json.loads(source.read_text())["annotations"]
        count = len(originals)
    found = api.check(source)
    assert (found["objects"], found["errors"], api.convert(source, clean)["objects"]) == (count, [], count)
    assert api.check(clean)["repairs"] == {}
    converted = json.loads(clean.read_text())["annotations"]
    for truth, labels in ((source, originals or converted), (clean, converted)):
        (tmp_path / "own.json").write_text(
            json.dumps([each | {"score": 1} for each in labels if not each.get("iscrowd")])
        )
        scores = api.eval(truth, tmp_path / "own.json")
        assert [scores[kind]["AP"] for kind in scores if scores[kind]] == [1] * (
            2 if found["polygons"] + found["rles"] else 1
        )
    for noise in ("uniform", "radial"):
        api.noise(source, tmp_path / "noised.json", noise=noise, level=3)
        after = api.check(tmp_path / "noised.json")
        assert [after[key] for key in ("objects", "polygons", "rles")] == [
            found[key] for key in ("objects", "polygons", "rles")
        ]


def test_the_command_line_offers_each_format_that_has_a_reader():
    assert get_args(Format) == tuple(READERS)


def test_a_coco_file_that_is_named_like_a_cityscapes_one_is_still_coco(tmp_path):
    (tmp_path / "export_polygons.json").write_text(json.dumps(document({"bbox": [1, 2, 30, 40]})))
    assert read_labels(tmp_path).labels.boxes.tolist() == [[1, 2, 30, 40]]
