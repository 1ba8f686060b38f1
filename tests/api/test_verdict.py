"""`audit --spec`, on sheets that a user wrote."""

from pathlib import Path

import msgspec
import numpy as np
import pytest

from noisekit import api
from noisekit.analysis.audit.acceptance.ledger import Fate, ledger_of
from noisekit.analysis.audit.acceptance.second_reference import second_reference_ledger
from noisekit.analysis.audit.acceptance.sheet import Sheet
from noisekit.analysis.audit.acceptance.verdict import judge
from noisekit.analysis.audit.pairs import compare_passes
from noisekit.errors import InputError
from tests.support.labels import ODD_NAMES, parse, saved, scattered
from tests.support.sweeps import noisekit_json

BOXES = {"limits": [{"kind": "box", "size": "all", "bias": 2, "spread": 3, "mean_iou": 0.85, "objects": 200}]}
CLEAN = scattered(images=100, classes=ODD_NAMES)


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def changed(change, content=CLEAN):
    """`change` takes an object's number and the object, and gives the keys that differ, or None to leave it out."""
    changes = [(each, change(number, each)) for number, each in enumerate(content["annotations"])]
    return content | {"annotations": [each | keys for each, keys in changes if keys is not None]}


def without_masks(content):
    return changed(lambda number, each: {"segmentation": []}, content)


def scaled(each, factor):
    x, y, width, height = each["bbox"]
    return {"bbox": [x + width * (1 - factor) / 2, y + height * (1 - factor) / 2, width * factor, height * factor]}


def grown(each, margin):
    return {"bbox": (np.array(each["bbox"]) + margin * np.array([-1, -1, 2, 2])).tolist()}


def speck(each):
    x, y = np.array(each["bbox"][:2]) + np.array(each["bbox"][2:]) / 2
    return {"segmentation": [[x, y, x + 2, y, x + 2, y + 2, x, y + 2]]}


def files(delivery, sheet=BOXES, reference=CLEAN):
    return saved(Path("a.json"), reference), saved(Path("b.json"), delivery), saved(Path("sheet.json"), sheet)


def verdict_of(delivery, sheet=BOXES, *, masks=False, second=None):
    """Without the rest of an audit, which takes longer."""
    reference = parse(CLEAN if masks else without_masks(CLEAN))
    ledger = ledger_of(compare_passes(reference, parse(delivery if masks else without_masks(delivery))))
    normal = second and second_reference_ledger(compare_passes(reference, parse(second)), "second.json")
    return msgspec.to_builtins(judge(msgspec.convert(sheet, Sheet), ledger, normal))


def check_of(verdict, measure):
    return next(check for check in verdict["checks"] if check["measure"] == measure)


@pytest.mark.parametrize(
    ("margin", "needed", "outcome", "status"),
    [(1, 100, "pass", 0), (-2.5, 100, "fail", 5), (1, 5000, "inconclusive", 6)],
)
def test_the_exit_status_is_the_verdict(margin, needed, outcome, status):
    sheet = {"limits": [{"kind": "box", "size": "all", "objects": needed, "bias": 2}]}
    reference, delivery, spec = files(without_masks(changed(lambda number, each: grown(each, margin))), sheet)
    verdict = noisekit_json("audit", reference, delivery, "--spec", spec, status=status)["verdict"]
    assert verdict["outcome"] == outcome
    assert bool(verdict["reasons"]) == (outcome != "pass")
    assert check_of(verdict, "outward")["value"] == pytest.approx(margin)


@pytest.mark.parametrize(("margin", "outcome"), [(3, "pass"), (-1, "fail")])
def test_inward_and_outward_have_their_own_limits(margin, outcome):
    sheet = {"limits": [{"kind": "box", "size": "all", "outward": 4, "inward": 0.5}]}
    assert verdict_of(changed(lambda number, each: grown(each, margin)), sheet)["outcome"] == outcome


def test_every_object_is_accounted_for():
    def change(number, each):
        if number < 3:
            return None
        faults = {
            10: scaled(each, 0.1),
            11: speck(each),
            12: {"bbox": [1, 1, *each["bbox"][2:]]},
            20: {"segmentation": []},
            30: {"category_id": (each["category_id"] + 1) % 3},
        }
        return faults.get(number, {})

    delivery = changed(change)
    delivery["annotations"].append(CLEAN["annotations"][40] | {"id": 9000, "bbox": [1, 1, 5, 5], "segmentation": []})
    delivery["annotations"] = [each for each in delivery["annotations"] if each["image_id"] != 99]
    delivery["images"] = CLEAN["images"][:99]
    verdict = verdict_of(delivery, masks=True)
    counts = {"objects": 600, "fine": 586, "gross": 3, "mask_missing": 1, "wrong_class": 1, "missing": 9, "extra": 1}
    assert verdict["account"] == counts
    assert {key: sum(row[key] for row in verdict["by_class"].values()) for key in counts} == counts
    assert "counts 6 objects as missing" in verdict["notes"][0]


@pytest.mark.parametrize(
    ("change", "masks", "reason"),
    [
        (lambda number, each: {"segmentation": []} if number % 14 else {}, True, "Objects that lack their mask: 92.8%"),
        (lambda number, each: speck(each), True, "Objects that are grossly off"),
        (lambda number, each: {} if number % 25 else scaled(each, 0.3), False, "Objects that are grossly off"),
        (lambda number, each: {} if number % 25 else scaled(each, 0.05), False, "Objects that are grossly off"),
        (lambda number, each: {} if number % 5 > 1 else None, False, "Missing, extra or in a wrong class: 40%"),
        (lambda number, each: None, False, "Missing, extra or in a wrong class: 100%"),
    ],
)
def test_faults_that_the_matched_boxes_do_not_show_fail(change, masks, reason):
    verdict = verdict_of(changed(change), masks=masks)
    assert verdict["outcome"] == "fail"
    assert verdict["reasons"][0].startswith(reason)


def test_boxes_alone_pass_unless_the_sheet_asks_for_masks():
    assert verdict_of(without_masks(CLEAN), masks=True)["outcome"] == "pass"
    sheet = {"limits": [*BOXES["limits"], {"kind": "mask", "size": "small", "mean_iou": 0.7}]}
    assert verdict_of(without_masks(CLEAN), sheet, masks=True)["outcome"] == "fail"
    assert verdict_of(CLEAN, sheet, masks=True)["outcome"] == "pass"


def test_a_few_wild_edges_do_not_decide_the_spread():
    def change(number, each):
        x, y, width, height = each["bbox"]
        return {"bbox": [x, y, 1.9 * width, height]} if number % 10 == 0 and width > 80 else {}

    reference, delivery, spec = files(without_masks(changed(change)))
    audit = api.audit(reference, delivery, spec=spec)
    assert audit["box"]["spread"] > 5
    assert audit["verdict"]["outcome"] == "pass"


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"uncovered": [["box", "small"]]}, "the sheet has no limit for them"),
        ({"classes": ODD_NAMES[1:]}, f"limits were not made for {ODD_NAMES[0]!r}"),
        ({"limits": []}, "sets no limits"),
        ({"limits": [{"kind": "box", "size": "all"}]}, "sets no limits"),
        ({"rates": {"missing": 0.01}}, "Missing objects: 0%, but it may be as much as 2.9"),
    ],
)
def test_what_an_audit_cannot_show_keeps_a_flawless_delivery_from_passing(keys, reason):
    verdict = verdict_of(CLEAN, BOXES | keys)
    assert verdict["outcome"] == "inconclusive"
    assert reason in verdict["reasons"][0]


def test_classes_that_the_sheet_does_not_name_can_be_left_out():
    delivery = without_masks(changed(lambda number, each: grown(each, 9) if each["category_id"] == 0 else {}))
    reference, delivered, spec = files(delivery, BOXES | {"classes": ODD_NAMES[1:]})
    verdict = api.audit(reference, delivered, spec=spec, only_sheet_classes=True)["verdict"]
    assert verdict["outcome"] == "pass"
    assert set(verdict["by_class"]) == set(ODD_NAMES[1:])


def test_a_limit_of_nothing_passes_without_a_fault_and_fails_with_one():
    sheet = BOXES | {"unmatched": 0}
    assert verdict_of(CLEAN, sheet)["outcome"] == "pass"
    assert verdict_of(changed(lambda number, each: {} if number else None), sheet)["outcome"] == "fail"


def test_boxes_in_whole_pixels_are_as_exact_as_their_tool_allows():
    def on_pixels(rounding):
        def change(number, each):
            x, y, width, height = each["bbox"]
            left, top, right, bottom = rounding([x, y, x + width, y + height]).tolist()
            return {"bbox": [left, top, right - left, bottom - top]}

        return changed(change)

    sheet = {"limits": [{"kind": "box", "size": "all", "bias": 0.1, "spread": 0.1}]}
    assert verdict_of(on_pixels(np.round), sheet)["outcome"] == "pass"
    assert verdict_of(on_pixels(np.floor), sheet)["outcome"] == "fail"


def test_one_stray_mask_does_not_make_a_delivery_one_of_masks():
    delivery = changed(lambda number, each: {"segmentation": []} if number else {})
    assert verdict_of(delivery, masks=True)["outcome"] == "pass"


def ledger_for(reference, delivery, **image_keys):
    def file(objects, **keys):
        image = {"id": 1, "file_name": "a.jpg", "width": 900, "height": 900} | keys
        records = [{"id": number, "image_id": 1, "category_id": 1} | each for number, each in enumerate(objects)]
        categories = [{"id": 1, "name": "cell"}, {"id": 2, "name": "dust"}]
        return parse({"images": [image], "categories": categories, "annotations": records})

    return [Fate(fate).name for fate in ledger_of(compare_passes(file(reference, **image_keys), file(delivery))).fate]


def test_a_size_pairs_a_missing_and_an_extra_object_only_where_it_stands_out():
    here, there, beside = ({"bbox": [x, 10, 40, 40]} for x in (10, 500, 100))
    assert ledger_for([here], [there]) == ["STRAYED"]
    assert ledger_for([here, beside], [there, beside]) == ["PAIRED", "MISSING", "EXTRA"]


def test_objects_that_the_reference_says_it_left_out_are_not_extra():
    known, inside, outside = ({"bbox": box} for box in ([0, 0, 9, 9], [200, 200, 30, 30], [700, 700, 50, 50]))
    dust = {"bbox": [250, 250, 20, 20], "category_id": 2}
    crowd = {"bbox": [100, 100, 300, 300], "iscrowd": 1}
    assert ledger_for([known, crowd], [known, inside, outside, dust]) == ["PAIRED", "EXTRA", "EXTRA"]
    assert ledger_for([known], [known, outside, dust], neg_category_ids=[]) == ["PAIRED", "EXTRA"]
    lvis = {"neg_category_ids": [2], "not_exhaustive_category_ids": [1]}
    assert ledger_for([known], [known, outside, inside, dust], **lvis) == ["PAIRED", "EXTRA"]


def test_a_second_reference_says_how_much_disagreement_is_normal():
    def overlooking(share, seed):
        lost = np.random.default_rng(seed).random(600) < share
        return without_masks(changed(lambda number, each: None if lost[number] else {}))

    sheet = BOXES | {"unmatched": 0.08}
    second = overlooking(0.15, seed=0)
    assert verdict_of(overlooking(0.15, seed=1), sheet)["outcome"] == "fail"
    assert verdict_of(overlooking(0.4, seed=1), sheet, second=second)["outcome"] == "fail"
    reference, delivery, spec = files(overlooking(0.15, seed=1), sheet)
    options = {"spec": spec, "second_reference": saved(Path("second.json"), second), "out": "page"}
    verdict = api.audit(reference, delivery, **options)["verdict"]
    assert verdict["outcome"] == "pass"
    unmatched = check_of(verdict, "unmatched")
    assert unmatched["normal"] == pytest.approx(np.mean(np.random.default_rng(0).random(600) < 0.15))
    assert unmatched["limit"] == pytest.approx(unmatched["normal"] + 0.08)
    assert f"wrong class: {100 * unmatched['limit']:.3g}%" in verdict["notes"][0]
    page = Path("page/index.html").read_text()
    assert "Second<br>reference" in page
    assert "<b>x" not in page


def test_a_second_reference_does_not_excuse_a_bias():
    loose = without_masks(changed(lambda number, each: grown(each, 3)))
    verdict = verdict_of(loose, second=loose)
    assert verdict["reasons"][0] == "All boxes, outward bias: 3.00 px, above the limit of 2.00 px."
    excused = verdict_of(CLEAN, second=loose)
    assert excused["outcome"] == "inconclusive" and "one of them is biased" in excused["reasons"][0]


def test_a_second_reference_that_could_mislead_is_refused():
    sloppy = without_masks(changed(lambda number, each: grown(each, 1)))
    reference, delivery, spec = files(sloppy, reference=without_masks(CLEAN))
    unfinished = changed(lambda number, each: None if number >= 450 else {})
    first_class = CLEAN["categories"][0]["id"]
    narrower = changed(lambda number, each: None if each["category_id"] == first_class else {})
    few = saved(Path("few.json"), scattered(images=5, classes=ODD_NAMES))
    careless = saved(Path("careless.json"), changed(lambda number, each: None if number % 3 else {}))
    for second, sheet, message in [
        (few, spec, "shares 5 images"),
        (careless, spec, "agree on only 33%"),
        (delivery, spec, "its own second reference"),
        (saved(Path("copy.json"), sloppy), spec, "its own second reference"),
        (saved(Path("unfinished.json"), unfinished), spec, "no object in 25 images"),
        (saved(Path("narrower.json"), narrower), spec, "agree on no object of"),
        (reference, None, "with --spec"),
    ]:
        with pytest.raises(InputError, match=message):
            api.audit(reference, delivery, spec=sheet, second_reference=second)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"format": 3, "novelty": 1}, "Upgrade noisekit"),
        ({"rates": {"gross": 2}}, "rates.gross"),
        ({"rates": {"mising": 0.1}}, "mising"),
        ({"classes": []}, "empty list of classes"),
    ],
)
def test_a_bad_sheet_is_refused(keys, message):
    reference, delivery, spec = files(CLEAN, BOXES | keys)
    with pytest.raises(InputError, match=message):
        api.audit(reference, delivery, spec=spec)
