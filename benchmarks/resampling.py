"""How often intervals hold the truth for real detections, overall, by size and by class. About two CPU minutes.

DETR's images stand for all that there are, and test sets are drawn from them. Its forecast at each level stands for
three trained models that hardly differ, so that the test images and the curves' real bends are all the doubt there is.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.detr import RESULTS, TRUTH
from benchmarks.intervals import FLOOR
from benchmarks.measure import Row
from benchmarks.simulated_sweeps import KEEP, LEVELS
from noisekit.analysis import UNLEARNT_AP
from noisekit.analysis.crossing import first_zero, trained_crossing
from noisekit.analysis.curve import Curve, Point
from noisekit.analysis.forecast import Displacer
from noisekit.data.annotations import Annotations
from noisekit.data.coco import read_coco
from noisekit.data.detections import read_results
from noisekit.data.polygons import Floats, Ints
from noisekit.evaluate import bootstrap
from noisekit.noise.uniform import Uniform

TEST_SET_SIZES = (60, 200)  # images
TEST_SETS = 120
REPLICATES = 100
SEED_SPREAD = 0.001
COMMON = 10  # images of the 206: a rarer class is too few kinds of image to stand for all
FINE_LEVELS = np.linspace(0, 10, 41)


def run(folder: Path) -> Iterator[Row]:
    if not RESULTS.is_file():
        yield Row("intervals for real detections", f"not measured: no {RESULTS}")
        return
    truth = read_coco(TRUTH)
    labels = truth.labels
    displacer = Displacer(labels, read_results(RESULTS, truth))

    def scores(levels: Floats, weights: Ints) -> Floats:
        """(rows, L, R)"""
        counts = np.ascontiguousarray(weights, np.int32)
        tables = [bootstrap.resample(labels, displacer.displaced(Uniform(level)), counts)["box"] for level in levels]
        return np.stack(tables, axis=1)

    curves = scores(FINE_LEVELS, np.ones((len(labels.images), 1), int))[..., 0]
    margins = curves - KEEP * curves[:, :1]
    true_tolerances = first_zero(FINE_LEVELS, margins, margins < 0)
    random = np.random.default_rng(0)
    for size in TEST_SET_SIZES:
        test_sets = random.multinomial(size, np.full(len(labels.images), 1 / len(labels.images)), TEST_SETS)
        weights = [np.vstack([drawn, random.multinomial(size, drawn / size, REPLICATES)]) for drawn in test_sets]
        tables = scores(LEVELS[5], np.concatenate(weights).T).reshape(len(curves), 5, TEST_SETS, 1 + REPLICATES)
        for (group, quantity), held in _held(labels, test_sets, tables, true_tolerances, random).items():
            share = float(np.mean(held))
            yield Row(
                f"{size} test images, {group}, {quantity}", f"covers {share:.1%} of {len(held):,}", share >= FLOOR
            )


def _held(
    labels: Annotations, test_sets: Ints, tables: Floats, true_tolerances: Floats, random: np.random.Generator
) -> dict[tuple[str, str], list[bool]]:
    """Whether each interval that would be printed holds the truth. `tables` are (rows, L, test sets, 1 + R)."""
    groups = _groups(labels)
    # AP is higher on a small test set than on a large one, so a line's truth is its mean over sets of this size.
    mean_curves = np.ma.masked_invalid(tables[..., 0]).mean(axis=2).filled(np.nan)
    held = defaultdict(list)
    for number, drawn in enumerate(test_sets):
        factors = bootstrap.widening(_repeated(labels, drawn))
        by_level = [bootstrap.widened({"box": table[:, number, 1:]}, factors)["box"] for table in tables.swapaxes(0, 1)]
        for row, group in groups.items():
            values = tables[row, :, number, 0]
            if np.isnan(factors["box"][row]) or values[0] < UNLEARNT_AP:
                continue
            points = [
                Point(level, seed, value * random.normal(1, SEED_SPREAD), replicates[row])
                for level, value, replicates in zip(LEVELS[5], values, by_level, strict=True)
                for seed in range(3)
            ]
            curve = Curve.of(points)
            assert curve
            for quantity, weights in zip(("constant", "slope"), curve.line, strict=True):
                _, low, high = curve.estimate_one(weights)
                held[group, quantity].append(bool(low <= weights @ mean_curves[row] <= high))
            _, low, high = trained_crossing(curve, KEEP)
            held[group, "tolerance"].append(bool(low <= true_tolerances[row] <= high))
    return held


def _groups(labels: Annotations) -> dict[int, str]:
    """By row of the bootstrap's tables."""
    groups = {bootstrap.METRICS.index("AP"): "overall"}
    groups |= {bootstrap.METRICS.index(metric): "by size" for metric in ("APs", "APm", "APl")}
    for label, name in enumerate(labels.classes):
        if len(np.unique(labels.image[labels.label == label])) >= COMMON:
            groups[bootstrap.row_of("AP", name, labels.classes)] = "by class"
    return groups


def _repeated(labels: Annotations, counts: Ints) -> Annotations:
    """With each image as often as it was drawn."""
    images = np.repeat(np.arange(len(counts)), counts)
    copies, rows = np.nonzero(images[:, None] == labels.image)
    return replace(labels.take(rows), image=copies, images=tuple(labels.images[image] for image in images))
