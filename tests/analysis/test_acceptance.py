"""The verdict's bounds and risks. benchmarks/acceptance.py measures the same at length."""

import math
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.box_errors import as_labels
from benchmarks.deliveries import Vendor, audited, drawn, repeated, scaled, some
from noisekit.analysis.audit.acceptance.bounds import Tally, bounds
from noisekit.analysis.audit.acceptance.drafting import make_sheet
from noisekit.analysis.audit.acceptance.sensitivity import allowances_for
from noisekit.analysis.audit.acceptance.sheet import Allowance, Sheet
from noisekit.analysis.audit.acceptance.verdict import judge
from noisekit.analysis.audit.shared_images import audited_objects
from noisekit.data.coco import read_coco
from noisekit.data.detections import Detections, read_results
from noisekit.evaluate import score
from noisekit.noise import make_noise
from noisekit.noise.moves import move_edges
from tests.support.labels import parse, scattered

ALLOWANCE = Allowance("box", loss=0.05, outward=0.02, inward=0.01, least_side=32)


@pytest.fixture(scope="module")
def file():
    generated = parse(scattered(images=100))
    return replace(generated, labels=generated.labels.without_masks())


@pytest.fixture(scope="module")
def sheet(file):
    return make_sheet(file.labels, file.labels.classes, [ALLOWANCE], {}, "")


@pytest.mark.parametrize(("faults", "objects"), [(0, 50), (1, 50), (7, 300), (299, 300), (20, 20)])
def test_with_one_object_an_image_the_bounds_are_clopper_and_pearsons(faults, objects):
    tally = Tally.of(np.repeat([1.0, 0.0], [faults, objects - faults]), np.arange(objects))
    exact = binomtest(faults, objects).proportion_ci(0.9)
    assert bounds(tally, None, unseen=0.25, risk=0.05) == pytest.approx(tuple(exact))


def test_images_that_are_wholly_at_fault_count_once_each():
    tally = Tally.of(np.repeat([1.0, 0.0], [3 * 8, 97 * 8]), np.arange(800) // 8)
    exact = binomtest(3, 100).proportion_ci(0.9)
    assert bounds(tally, None, unseen=0.25, risk=0.05) == pytest.approx(tuple(exact))


@pytest.mark.parametrize(
    ("vendor", "fewest", "most"),
    [
        (Vendor(bias=0.5, spread=0.5, gross=0.5, wrong_class=0.5, missing=0.5, extra=0.5), 54, 60),
        (Vendor(gross=1.1, together=0.3), 0, 3),
        (Vendor(missing=1.1, together=1), 0, 3),
        (Vendor(bias=-1.05, spread=0.5), 0, 3),
    ],
)
def test_how_many_of_sixty_audits_pass_at_the_sheets_sample_size(file, sheet, vendor, fewest, most):
    random = np.random.default_rng(0)
    reference = repeated(file.labels, 30)
    ledger = audited(file, reference, vendor.deliver(sheet, reference, random))
    audits = [drawn(ledger, len(reference.images), sheet.sample.images, random) for _ in range(60)]
    assert fewest <= sum(judge(sheet, audit).outcome == "pass" for audit in audits) <= most


def test_errors_that_are_each_within_their_limit_do_not_pass_together(file, sheet):
    reference = repeated(file.labels, 100)
    vendor = Vendor(bias=-0.9, spread=0.9, gross=0.75, together=0)
    verdict = judge(sheet, audited(file, reference, vendor.deliver(sheet, reference, np.random.default_rng(0))))
    assert [check.measure for check in verdict.checks if check.outcome != "pass"] == ["loss"]


def test_training_that_lost_more_than_the_forecast_tightens_the_limits(file, sheet):
    def limit_after(level):
        trained = {"box": make_noise("uniform", level)}
        return make_sheet(file.labels, file.labels.classes, [ALLOWANCE], trained, "").limits[0].outward

    assert limit_after(5) == sheet.limits[0].outward
    assert limit_after(0.2) < 0.2 < sheet.limits[0].outward


def test_a_model_whose_boxes_run_tight_bears_less_inward_than_outward(file):
    truth = file.labels
    random = np.random.default_rng(0)
    sides = np.tile(truth.boxes[:, 2:], 2)
    boxes = move_edges(truth, sides * random.normal(-0.03, 0.03, sides.shape)).boxes
    detections = Detections(truth.image, truth.label, boxes, random.random(len(truth)), truth.rles)
    (allowance,) = allowances_for(truth, detections, keep=0.95)
    assert allowance.outward > 5 * allowance.inward

    predictions = as_labels(truth, detections)
    inward = allowance.inward * np.tile(predictions.boxes[:, 2:], 2).clip(allowance.least_side)
    tighter = replace(detections, boxes=move_edges(predictions, -inward).boxes)
    assert 0.95 < score(truth, tighter)["box"]["AP"] / score(truth, detections)["box"]["AP"] < 0.98


def test_what_loose_classes_would_gain_does_not_loosen_the_limit_for_tight_ones(file):
    truth = file.labels
    random = np.random.default_rng(0)
    sides = np.tile(truth.boxes[:, 2:], 2)
    is_tight = truth.label[:, None] % 2 == 0
    boxes = move_edges(truth, sides * random.normal(np.where(is_tight, -0.04, 0.04), 0.02, sides.shape)).boxes
    detections = Detections(truth.image, truth.label, boxes, random.random(len(truth)), truth.rles)
    (allowance,) = allowances_for(truth, detections, keep=0.95)

    predictions = as_labels(truth, detections)
    inward = is_tight * allowance.inward * np.tile(predictions.boxes[:, 2:], 2).clip(allowance.least_side)
    tighter = replace(detections, boxes=move_edges(predictions, -inward).boxes)
    assert 0.95 < score(truth, tighter)["box"]["AP"] / score(truth, detections)["box"]["AP"] < 0.99


@pytest.mark.parametrize("seed", range(8))
def test_any_sheet_on_any_delivery_gives_an_account_that_adds_up_and_finite_figures(file, sheet, seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    row = {name: pick(None, 0, 0.3, 1e6) for name in ("bias", "outward", "inward", "spread")}
    row |= {"kind": pick("box", "mask"), "size": pick("all", "small"), "mean_iou": pick(None, 0, 0.8, 1)}
    allowance = {"kind": pick("box", "mask"), "loss": pick(1e-6, 0.999), "least_side": pick(1e-3, 1e6)}
    allowance |= {"outward": pick(1e-7, 0.1), "inward": pick(1e-7, 0.1)}
    rates = {name: pick(None, 0, 0.02, 1) for name in sheet.rates.__struct_fields__}
    content = {"limits": [row], "allowances": [allowance], "rates": rates, "unmatched": pick(0, 0.05, 1)}

    reference = file.labels.with_images(np.arange(100) < pick(1, 12, 100))
    passes = [
        Vendor(pick(0, -40, 40), pick(0, 2), *random.uniform(0, pick(1, 30), 4)).deliver(sheet, reference, random)
        for _ in range(2)
    ]
    delivery, second = (audited(file, reference, labels) for labels in passes)
    verdict = judge(msgspec.convert(content, Sheet), delivery, pick(None, second))
    objects, *parts, _ = msgspec.structs.astuple(verdict.account)
    assert objects == sum(parts) == len(reference)
    for check in verdict.checks:
        assert check.value is None or math.isfinite(check.low + check.value + check.high + check.limit)


def test_bad_deliveries_of_cocos_labels_fail_detrs_sheet(real_data):
    file = read_coco(real_data / "coco-sample/annotations/instances_val2017.json")
    detections = read_results(real_data / "detr/coco-sample-val.json", file)
    sheet = make_sheet(file.labels, file.labels.classes, allowances_for(file.labels, detections, 0.95), {}, "")
    labels = audited_objects(file.labels).without_masks()
    cow, sheep, dog = (labels.classes.index(name) for name in ("cow", "sheep", "dog"))
    swap = np.arange(len(labels.classes))
    swap[[cow, sheep]] = sheep, cow
    few = some(labels, 0.02, 0, np.random.default_rng(0))
    rare = np.bincount(labels.label)[labels.label] <= 5

    def outcome(delivery):
        return judge(sheet, audited(file, labels, delivery)).outcome

    assert outcome(labels) == outcome(move_edges(labels, 0.25)) == "pass"
    assert outcome(replace(labels, label=swap[labels.label])) == "fail"
    assert outcome(labels.take(labels.label != dog)) == "fail"
    assert outcome(scaled(labels, few, 0.3)) == outcome(scaled(labels, few, 0.6)) == "fail"
    assert outcome(move_edges(labels, np.where(rare[:, None], 10, 0))) == "fail"
