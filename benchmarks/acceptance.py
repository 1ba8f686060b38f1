"""How often the acceptance verdict is wrong, and what the deliveries that it passes cost. About 5 CPU minutes.

The sheet is the one that `forecast` writes for DETR on COCO's images. Errors are simulated on COCO's own labels.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.box_errors import as_labels, errors_for
from benchmarks.deliveries import Vendor, audited, drawn, repeated, scaled
from benchmarks.measure import DATA, Row, at_most
from noisekit.analysis.audit.acceptance.checks import Outcome
from noisekit.analysis.audit.acceptance.drafting import make_sheet
from noisekit.analysis.audit.acceptance.ledger import Ledger
from noisekit.analysis.audit.acceptance.sensitivity import allowances_for
from noisekit.analysis.audit.acceptance.sheet import Sheet
from noisekit.analysis.audit.acceptance.verdict import judge
from noisekit.analysis.audit.shared_images import audited_objects
from noisekit.data.annotations import Annotations
from noisekit.data.coco import CocoFile, parse_coco
from noisekit.data.detections import Detections, read_results
from noisekit.data.polygons import Floats
from noisekit.evaluate import score

KEEP = 0.95
AUDITS = 300
COPIES = 40  # of the images, in a delivery
LARGE_AUDIT = 10  # copies of them
JUST_OUTSIDE = 1.05
HALF = Vendor(bias=0.5, spread=0.5, gross=0.5, wrong_class=0.5, missing=0.5, extra=0.5)


def run(folder: Path) -> Iterator[Row]:
    labels = DATA / "coco-sample/annotations/instances_val2017.json"
    results = DATA / "detr/coco-sample-val.json"
    if not (labels.exists() and results.exists()):
        yield Row("acceptance", f"not measured: no {labels} or {results}")
        return
    file = parse_coco(labels.read_bytes(), labels.name)
    detections = read_results(results, file)
    sheet = _sheet(file.labels, detections)
    yield Row("the sheet's sample", str(sheet.sample))
    yield from _risks(file, sheet)
    yield from _second_reference(file, sheet)
    yield from _losses("DETR", file, detections)
    predictions = as_labels(file.labels, detections)
    tight = replace(detections, boxes=scaled(predictions, np.ones(len(predictions), bool), 0.94).boxes)
    yield from _losses("DETR, 6% tight", file, tight)
    is_odd = predictions.label % 2 == 1
    leaning = scaled(scaled(predictions, is_odd, 0.92), ~is_odd, 1.08)
    yield from _losses("DETR, half tight, half loose", file, replace(detections, boxes=leaning.boxes))


def _sheet(truth: Annotations, detections: Detections) -> Sheet:
    sheet = make_sheet(truth, truth.classes, allowances_for(truth, detections, KEEP), {}, "")
    assert sheet is not None
    return sheet


def _at_least(work: str, share: float, floor: float) -> Row:
    return Row(work, f"{share:8.3f} (at least {floor:g})", share >= floor)


def _risks(file: CocoFile, sheet: Sheet) -> Iterator[Row]:
    """The share of audits that pass."""
    assert sheet.sample is not None
    random = np.random.default_rng(0)
    reference = repeated(audited_objects(file.labels).without_masks(), COPIES)
    planned = sheet.sample.images

    def passed(vendor: Vendor, count: int = planned) -> float:
        ledger = audited(file, reference, vendor.deliver(sheet, reference, random))
        audits = (drawn(ledger, len(reference.images), count, random) for _ in range(AUDITS))
        return float(np.mean([judge(sheet, audit).outcome == "pass" for audit in audits]))

    yield _at_least("passes: half of every limit, outward", passed(HALF), 0.9)
    yield _at_least("passes: half of every limit, inward", passed(replace(HALF, bias=-0.5)), 0.9)
    yield Row("passes: the same, faults correlated by 0.2", f"{passed(replace(HALF, together=0.2)):8.3f}")
    yield at_most("passes: outward bias 5% outside its limit", passed(Vendor(bias=JUST_OUTSIDE, spread=0.5)), 0.05)
    yield at_most("passes: inward bias 5% outside its limit", passed(Vendor(bias=-JUST_OUTSIDE, spread=0.5)), 0.05)
    yield at_most("passes: spread 5% outside its limit", passed(Vendor(spread=JUST_OUTSIDE)), 0.05)
    for fault in ("gross", "wrong_class", "missing", "extra"):
        for together in (0, 0.3, 0.6, 1):
            vendor = replace(Vendor(together=together), **{fault: JUST_OUTSIDE})
            yield at_most(f"passes: {fault} 5% outside, correlated by {together:g}", passed(vendor), 0.05)
    for together in (0.05, 1):
        share = passed(Vendor(gross=JUST_OUTSIDE, together=together), sheet.sample.first_images)
        yield Row(f"passes the first sample: gross outside, correlated by {together:g}", f"{share:8.3f}")


def _second_reference(file: CocoFile, sheet: Sheet) -> Iterator[Row]:
    """Every careful pass differs from the reference by more than the limits, as real ones do."""
    assert sheet.sample is not None
    random = np.random.default_rng(1)
    reference = repeated(audited_objects(file.labels).without_masks(), COPIES)
    careful = Vendor(spread=1.5, gross=2, wrong_class=0.5, missing=2, extra=2)

    def ledger(vendor: Vendor) -> Ledger:
        return audited(file, reference, vendor.deliver(sheet, reference, random))

    second = ledger(careful)

    def outcomes(vendor: Vendor, count: int) -> list[Outcome]:
        delivery = ledger(vendor)
        verdicts = []
        for seed in range(AUDITS // 3):
            audits = [
                drawn(each, len(reference.images), count, np.random.default_rng(seed)) for each in (delivery, second)
            ]
            verdicts.append(judge(sheet, *audits).outcome)
        return verdicts

    for count in (sheet.sample.images, 3 * sheet.sample.images):
        as_careful = outcomes(careful, count)
        yield Row(
            f"second reference, {count} images: as careful, passes",
            f"{as_careful.count('pass') / len(as_careful):8.3f}",
        )
        yield at_most("  and fails", as_careful.count("fail") / len(as_careful), 0.05)
        worse = outcomes(replace(careful, missing=careful.missing + JUST_OUTSIDE), count)
        yield at_most("  missing 5% over what is allowed, passes", worse.count("pass") / len(worse), 0.05)


def _losses(model: str, file: CocoFile, detections: Detections) -> Iterator[Row]:
    """What the model loses if it learns the strongest error of each kind that passes a large audit."""
    truth = file.labels
    sheet = _sheet(truth, detections)
    reference = repeated(audited_objects(truth).without_masks(), LARGE_AUDIT)
    predictions = as_labels(truth, detections)

    def ap(boxes: Floats) -> float:
        return score(truth, replace(detections, boxes=boxes))["box"]["AP"] or 0

    def passes(delivery: Annotations) -> bool:
        return judge(sheet, audited(file, reference, delivery)).outcome == "pass"

    clean = ap(detections.boxes)
    yield Row(f"{model}: a flawless delivery passes", str(passes(reference)), passes(reference))
    for name, error in errors_for(truth, detections, sheet).items():
        passing = 0.0
        for step in 0.5 ** np.arange(1, 8):
            if passes(error(reference, passing + step, np.random.default_rng(0))):
                passing += step
        learnt = fmean(ap(error(predictions, passing, np.random.default_rng(seed)).boxes) for seed in range(3))
        yield at_most(f"{model}, AP lost: {name}", 1 - learnt / clean, round(1 - KEEP, 10))
