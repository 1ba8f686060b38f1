"""Digests under changes to the code, and noises that answer for their parts. Nothing here trains."""

import json
from dataclasses import dataclass

import msgspec
import pytest

from noisekit import api, identity
from noisekit.analysis.audit.acceptance.drafting import for_shapes_moved, make_sheet, safe_noises
from noisekit.analysis.audit.acceptance.sheet import Allowance
from noisekit.analysis.curve import RunScores
from noisekit.analysis.finding import caveats
from noisekit.analysis.tolerance import tolerances
from noisekit.datasets.dataset import Dataset, Manifest
from noisekit.errors import InputError
from noisekit.noise import make_noise
from noisekit.noise.radial import Radial
from noisekit.noise.uniform import Uniform
from noisekit.storage.store import open_store
from noisekit.sweep.plan import Plan, load_plan
from noisekit.sweep.prepare import prepare
from noisekit.sweep.schema import load_sweep
from noisekit.trainers.mmdet.blueprint import Recipe
from tests.support.labels import parse, scattered
from tests.support.sweeps import write_sweep


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    return write_sweep(tmp_path_factory.mktemp("data"))


@pytest.fixture
def planned(sweep, tmp_path):
    return prepare(load_sweep(sweep), open_store(tmp_path))


def with_a_new_field(value, **given):
    """The same struct, from a later version of its class."""
    later = msgspec.defstruct(type(value).__name__, [("added", int, 7)], bases=(type(value),))
    return later(**msgspec.structs.asdict(value), **given)


def test_a_new_field_moves_no_digest_until_it_is_used(planned):
    plan, dataset = planned
    for value in (plan, dataset.manifest, dataset.manifest.splits["test"].members[0]):
        assert identity.covered(with_a_new_field(value)) == identity.covered(value)
        assert identity.covered(with_a_new_field(value, added=8)) != identity.covered(value)

    @dataclass(frozen=True)
    class LaterUniform(Uniform):
        only: str | None = None

    assert identity.covered(LaterUniform(2.0)) == {"level": 2.0}
    assert identity.covered(LaterUniform(2.0, "masks")) == {"level": 2.0, "only": "masks"}

    later_recipe = type("Recipe", (Recipe,), {"__annotations__": {"added": int}, "added": 7})
    assert identity.covered(later_recipe(**plan.flat_recipe)) == plan.flat_recipe


def test_the_released_fields_are_real_ones():
    for struct in (Plan, Manifest):
        assert set(identity.RELEASED[struct.__name__].split()) <= set(struct.__struct_fields__)


def test_what_is_loaded_keeps_the_key_that_it_had(planned):
    plan, dataset = planned
    store = dataset.store
    store.put("sweeps/small/0123/plan.json", store.get(plan.key))
    for name in store.list(f"datasets/{dataset.digest}"):
        store.put(f"datasets/0123/{name}", store.get(f"datasets/{dataset.digest}/{name}"))
        store.delete([f"datasets/{dataset.digest}/{name}"])
    assert load_plan(store, "sweeps/small/0123/plan.json").key == "sweeps/small/0123/plan.json"
    assert len(Dataset.open(store, "0123").labels("test").labels.images) == 4


def mix_of(*annotators):
    return "noise=" + json.dumps({"name": "mix", "annotators": annotators})


def run_digests(sweep, *changes):
    return [run["digest"] for run in api.dry_run(sweep, store=sweep.parent / "unused", overrides=changes)["runs"]]


def test_a_share_of_1_is_no_share(sweep):
    annotator = {"noise": "shrink", "level": 2}
    assert run_digests(sweep, mix_of(annotator)) == run_digests(sweep, mix_of(annotator | {"share": 1}))


def test_a_parts_version_is_in_the_digest_of_a_mix(sweep, monkeypatch):
    without_radial = mix_of({"noise": "shrink", "level": 2})
    before = run_digests(sweep, "noise=mix"), run_digests(sweep, without_radial)
    monkeypatch.setattr(Radial, "version", 2)
    assert run_digests(sweep, "noise=mix")[1] != before[0][1]
    assert run_digests(sweep, without_radial) == before[1]


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [("simplify", "recipe=tiny-cascade", "changes only masks"), ("class-flip", "dataset.classes=disc", "two or more")],
)
def test_a_mix_meets_the_checks_of_its_parts(sweep, part, change, message):
    annotators = mix_of({"noise": "uniform", "level": 1}, {"noise": part, "level": 0.1})
    with pytest.raises(InputError, match=message):
        run_digests(sweep, annotators, change)


def test_a_mix_jumps_at_zero_if_a_part_does():
    assert "jumps at zero" in caveats([], make_noise("mix", 0))[-1]
    assert make_noise("mix", 0, {"annotators": [{"noise": "radial", "level": 4}]}).smooth_from == 0.25
    assert make_noise("mix", 0, {"annotators": [{"noise": "uniform", "level": 4}]}).smooth_from == 0


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mix", {"annotators": [{"noise": "relative", "level": 0.05}]}),
        ("replay", {"errors": {"matched": [(40, 40, 1, -0.5, 2, 0.8, None, None)], "fates": [(40, 40, 0, 0)]}}),
    ],
)
def test_a_noise_of_boxes_alone_says_nothing_of_masks(name, options):
    def scores(ap):
        return {kind: {"AP": ap, "per_class": {}} for kind in ("box", "mask")}

    noise = make_noise(name, 0, options)
    runs = [
        RunScores(level, seed, scores(0.8 - (0.02 + seed / 1000) * level)) for level in range(6) for seed in range(3)
    ]
    limits = tolerances(noise, runs)
    labels = parse(scattered(images=20)).labels
    allowances = for_shapes_moved([Allowance(kind, 0.05, 0.02, 0.02, 32) for kind in ("box", "mask")], noise)
    sheet = make_sheet(labels, labels.classes, allowances, safe_noises(limits, noise), "")
    assert ({each.kind for each in sheet.limits}, sheet.uncovered, sheet.covers_masks) == ({"box"}, [], False)
