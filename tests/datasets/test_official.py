"""The papers' datasets and sweeps."""

import json
import shutil
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from noisekit import api
from noisekit.data.subsets import coco_subset
from noisekit.datasets import official
from noisekit.errors import InputError, NoisekitError
from noisekit.storage import download
from noisekit.storage.store import open_store
from noisekit.sweep.builtin import find_sweep
from noisekit.sweep.prepare import prepare
from noisekit.sweep.results.paper import beside_agnew
from noisekit.sweep.results.scoring import Scorer
from tests.support.official import voc_xml, write_cityscapes, write_coco, write_image, zip_each
from tests.support.sweeps import noisekit, noisekit_json

QUICK = ["recipe=tiny", "recipe.image_size=64", "recipe.iterations=4", "recipe.batch_size=2", "precision=fp32"]


def test_the_coco_subset_from_a_folder_or_from_zip_files(tmp_path):
    root = write_coco(tmp_path / "coco")
    built = api.data("coco-subset", [root], store=tmp_path / "one")
    assert built["images"] == built["objects"] == {"train": 8, "val": 2, "test": 10}
    assert built["classes"] == list(official.COCO_CLASSES)
    assert api.data("coco-subset", zip_each(root, tmp_path), store=tmp_path / "two")["digest"] == built["digest"]


def test_a_download_may_lie_beside_its_unpacked_copy(tmp_path):
    root = write_coco(tmp_path / "coco")
    both = api.data("coco-subset", [root, *zip_each(root, tmp_path)], store=tmp_path / "two")
    assert both["digest"] == api.data("coco-subset", [root], store=tmp_path / "one")["digest"]


def test_the_draw_is_fixed_by_its_seed(tmp_path):
    data = (write_coco(tmp_path) / "annotations/instances_train2017.json").read_bytes()
    draws = [coco_subset(data, "train", official.COCO_CLASSES, 4, seed).labels.images for seed in (0, 0, 1)]
    assert len(draws[0]) == 4 and draws[0] == draws[1] != draws[2]


def test_cityscapes_from_zip_files_on_s3(tmp_path, bucket):
    root, raw = write_cityscapes(tmp_path / "tree"), open_store(f"{bucket}/raw")
    for archive in zip_each(root, tmp_path):
        raw.put(archive.name, archive.read_bytes())
    built = api.data("cityscapes", [raw.uri()], store=bucket)
    assert (built["images"], built["objects"]) == (
        {"train": 8, "val": 2, "test": 4},
        {"train": 16, "val": 4, "test": 8},
    )
    assert built["digest"] == api.data("cityscapes", [root], store=tmp_path / "store")["digest"]
    with pytest.raises(InputError, match=r"lack 10 of 10 images.*Add leftImg8bit_trainvaltest\.zip"):
        api.data("cityscapes", [raw.uri("gtFine.zip")], store=bucket)


def test_voc_follows_its_image_sets(tmp_path):
    for year, count in (("VOC2007", 2), ("VOC2012", 6)):
        root = tmp_path / "VOCdevkit" / year
        for folder in ("Annotations", "ImageSets/Main"):
            (root / folder).mkdir(parents=True)
        for number in range(count):
            write_image(root / f"JPEGImages/{number}.jpg", number + count)
            (root / f"Annotations/{number}.xml").write_text(voc_xml(f"{number}.jpg", ("dog", (1, 1, 20, 20), "")))
        (root / "ImageSets/Main/train.txt").write_text("0\n1\n2\n")
        (root / "ImageSets/Main/val.txt").write_text("3\n4\n")
    assert api.data("voc2012", [tmp_path / "VOCdevkit"], store=tmp_path / "store")["images"] == {"train": 3, "test": 2}


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves COCO's layout badly: each file's first transfer breaks off, and `corrupt` ones come as junk."""
    root = write_coco(tmp_path / "served")
    shutil.move(
        shutil.make_archive(tmp_path / "a", "zip", root, "annotations"),
        root / "annotations/annotations_trainval2017.zip",
    )
    monkeypatch.setattr(download, "PAUSE", 0.01)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            server.requests.append((self.path, start))
            data, is_first = (
                (root / self.path[1:]).read_bytes(),
                Counter(path for path, _ in server.requests)[self.path] == 1,
            )
            if server.corrupt[self.path] > 0:
                server.corrupt[self.path] -= 1
                data, is_first = data[:700] if self.path.endswith("jpg") else data[::-1], False
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(data) - start))
            self.end_headers()
            self.wfile.write(data[start : len(data) // 2] if is_first else data[start:])

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.corrupt, server.root = [], Counter(), root
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()


def test_the_download_fetches_only_what_it_needs_through_breaks_and_corruption(mirror, tmp_path):
    def build():
        return api.data(
            "coco-subset", download=True, downloads=tmp_path / "cache", mirror=mirror.url, store=tmp_path / "store"
        )

    stubborn = "/val2017/000000000101.jpg"
    mirror.corrupt.update(
        {"/annotations/annotations_trainval2017.zip": 1, "/train2017/000000000002.jpg": 2, stubborn: 99}
    )
    with pytest.raises(NoisekitError, match=f"1 of 10 files are still missing.*{stubborn}: what it sent is corrupt"):
        build()
    assert not (tmp_path / "store/names").exists()
    assert len({path for path, _ in mirror.requests}) == 1 + 10 + 10

    mirror.corrupt.clear()
    before = len(mirror.requests)
    assert build()["digest"] == api.data("coco-subset", [mirror.root], store=tmp_path / "direct")["digest"]
    assert mirror.requests[before:] == [(stubborn, 0)]


def test_a_large_file_resumes_where_it_broke(mirror, tmp_path):
    (mirror.root / "big").write_bytes(content := bytes(range(256)) * 4096)
    download.download({f"{mirror.url}/big": tmp_path / "big"}, lambda path: None)
    assert ((tmp_path / "big").read_bytes(), mirror.requests) == (content, [("/big", 0), ("/big", len(content) // 2)])


def test_a_dataset_that_is_not_built_gets_the_command_that_builds_it(tmp_path):
    message = noisekit("run", "coco-radial", "--dry-run", "--store", tmp_path / "my store", status=2).stderr
    assert f"noisekit data coco-subset --download --store '{tmp_path}/my store'" in message


@pytest.mark.parametrize(
    ("name", "runs", "epoch"),
    [("coco-uniform", 11, 66), ("coco-radial", 6, 66), ("cityscapes-uniform", 11, 65), ("cityscapes-radial", 6, 65)],
)
def test_a_builtin_sweep_departs_from_the_paper_only_by_the_data_that_it_is_given(tmp_path, name, runs, epoch):
    sweep, store = find_sweep(name, ["precision=fp32"]), open_store(tmp_path / "store")
    api.data(
        sweep.dataset.name, [(write_coco if "coco" in name else write_cityscapes)(tmp_path / "tree")], store=store.uri()
    )
    plan, dataset = prepare(sweep, store, write=False)
    assert len(plan.runs) == runs
    assert (plan.recipe.steps, plan.recipe.kept_step, plan.flat_recipe["score_every"]) == (73 * 4, epoch * 4, 12)
    assert [line[:9] for line in beside_agnew(Scorer(dataset, plan), {}).departures] == ["There are"] * 3


def run_both(tmp_path, dataset, overrides):
    """Uniform and radial, at every level."""
    options = ["--store", tmp_path / "store", *(f"--set={each}" for each in overrides)]
    uniform = noisekit_json("run", f"{dataset}-uniform", *options, timeout=900)
    assert "6 runs, 5 to train" in noisekit("run", f"{dataset}-radial", *options, "--dry-run").stdout
    radial = noisekit_json("run", f"{dataset}-radial", *options, timeout=900)
    assert (len(uniform["runs"]), len(radial["runs"])) == (11, 6)
    assert uniform["runs"][0] | {"noise": "radial"} == radial["runs"][0]
    return uniform, radial


@pytest.mark.slow
def test_the_cityscapes_sweeps_run_to_reports_and_a_comparison(tmp_path):
    noisekit("data", "cityscapes", write_cityscapes(tmp_path / "tree"), "--store", tmp_path / "store")
    uniform, radial = run_both(tmp_path, "cityscapes", QUICK)
    page = Path(uniform["report"]).read_text()
    for words in ("The recipe is not the paper", "the overall fit is missing", "Table 11", "0.147", "Box AP by epoch"):
        assert words in page
    assert "Expect a flatter box slope" in Path(radial["report"]).read_text()

    compared = noisekit_json(
        "compare", "cityscapes-uniform", "cityscapes-radial", "--store", tmp_path / "store", cwd=tmp_path
    )
    assert [(row["sweep"], row["kind"], row["highest_level"]) for row in compared["sweeps"]] == [
        (f"cityscapes-{noise}", kind, level)
        for kind in ("box", "mask")
        for noise, level in (("uniform", 10), ("radial", 5))
    ]
    assert compared["sweeps"][1]["slope"] == radial["fits"][0]["slope"]
    assert ">cityscapes-radial<" in Path(compared["report"]).with_name("box-ap.svg").read_text()


def test_the_real_coco_layout_gives_the_subset_and_a_shared_level_0(real_data, tmp_path):
    built = api.data("coco-subset", [real_data / "coco-sample"], store=tmp_path)
    content = json.loads((real_data / "coco-sample/annotations/instances_val2017.json").read_text())
    wanted = {each["id"] for each in content["categories"] if each["name"] in official.COCO_CLASSES}
    objects = [each for each in content["annotations"] if each["category_id"] in wanted and not each["iscrowd"]]
    assert (built["objects"]["test"], built["images"]["test"]) == (
        len(objects),
        len({each["image_id"] for each in objects}),
    )
    uniform, radial = (
        api.dry_run(f"coco-{noise}", store=tmp_path, overrides=QUICK)["runs"] for noise in ("uniform", "radial")
    )
    assert {run["digest"] for run in uniform} & {run["digest"] for run in radial} == {uniform[0]["digest"]}
