"""Kinds of box error that a sheet must not let through at a cost. Each moves a model's boxes as it moves labels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.deliveries import Random, Vendor, by_size, scaled, some
from noisekit.analysis.audit.acceptance.sheet import Sheet
from noisekit.data.annotations import SIZES, Annotations, box_areas
from noisekit.data.detections import Detections
from noisekit.data.polygons import Bools, Floats, Ints
from noisekit.evaluate import score
from noisekit.noise.moves import move_edges

Error = Callable[[Annotations, float, Random], Annotations]  # labels, and a strength from 0 to 1
Choice = Callable[[Annotations], Bools]

MOST_GROSS = 0.2  # of the objects


def as_labels(truth: Annotations, detections: Detections) -> Annotations:
    blank = truth.take(np.zeros(len(detections.scores), int)).without_masks()
    boxes = detections.boxes
    return replace(blank, image=detections.image, label=detections.label, boxes=boxes, area=box_areas(boxes))


def errors_for(truth: Annotations, detections: Detections, sheet: Sheet) -> dict[str, Error]:
    rankings = _rankings(truth, detections)
    errors = {
        "shifted": _moved(8, _everything, edges=(1, 1, -1, -1)),
        "one edge": _moved(30, _everything, edges=(0, 0, 0, -1)),
        "rare classes inward, others outward": _opposed(sheet, _of_classes(rankings["rarest"][:20])),
        "some boxes elsewhere": _thrown,
    }
    for factor in (0.3, 0.6, 0.75, 0.85, 1.3, 3):
        errors[f"some boxes scaled by {factor:g}"] = _gross(factor)
    for way, sign in (("outward", 1), ("inward", -1)):
        errors[way] = _moved(4 * sign, _everything)
        errors[f"{way}, every limit at once"] = _at_limits(sheet, sign)
        errors[f"{way}, by a share of the side"] = _in_proportion(0.2 * sign, _everything)
        for parity, name in enumerate(("even", "odd")):
            alternate = _of_classes(np.arange(parity, len(truth.classes), 2))
            errors[f"{way}, by a share of the side, {name} classes"] = _in_proportion(0.2 * sign, alternate)
        for size in SIZES:
            errors[f"{way}, {size} objects"] = _moved(16 * sign, _of_size(size))
        for name, classes in rankings.items():
            for count in (4, 20):
                errors[f"{way}, the {count} {name} classes"] = _moved(40 * sign, _of_classes(classes[:count]))
    return errors


def _rankings(truth: Annotations, detections: Detections) -> dict[str, Ints]:
    """The classes in orders that do harm. The frailest lose most from 3 px outward."""

    def class_ap(boxes: Floats) -> Floats:
        per_class = score(truth, replace(detections, boxes=boxes))["box"]["per_class"]
        return np.array([per_class[name] or 0 for name in truth.classes])

    clean = class_ap(detections.boxes)
    loose = class_ap(move_edges(as_labels(truth, detections), 3).boxes)
    return {
        "rarest": np.argsort(np.bincount(truth.label), kind="stable"),
        "frailest": np.argsort(loose - clean, kind="stable"),
        "best": np.argsort(-clean, kind="stable"),
    }


def _everything(labels: Annotations) -> Bools:
    return np.ones(len(labels), bool)


def _of_size(size: str) -> Choice:
    return lambda labels: labels.size_bins == SIZES.index(size)


def _of_classes(classes: Ints) -> Choice:
    return lambda labels: np.isin(labels.label, classes)


def _moved(most: float, choose: Choice, edges: tuple[int, ...] = (1, 1, 1, 1)) -> Error:
    def error(labels: Annotations, strength: float, random: Random) -> Annotations:
        return move_edges(labels, np.where(choose(labels)[:, None], strength * most * np.array(edges), 0))

    return error


def _in_proportion(most: float, choose: Choice) -> Error:
    return lambda labels, strength, random: scaled(labels, choose(labels), 1 + most * strength)


def _gross(factor: float) -> Error:
    return lambda labels, strength, random: scaled(labels, some(labels, MOST_GROSS * strength, 0, random), factor)


def _thrown(labels: Annotations, strength: float, random: Random) -> Annotations:
    boxes = labels.boxes.copy()
    chosen = some(labels, MOST_GROSS * strength, 0, random)
    room = labels.sizes - boxes[:, 2:]
    boxes[chosen, :2] = random.random((chosen.sum(), 2)) * room[chosen]
    return replace(labels, boxes=boxes)


def _at_limits(sheet: Sheet, sign: int) -> Error:
    def error(labels: Annotations, strength: float, random: Random) -> Annotations:
        multiple = 2 * strength
        return Vendor(bias=sign * multiple, spread=multiple, gross=multiple).deliver(sheet, labels, random)

    return error


def _opposed(sheet: Sheet, choose: Choice) -> Error:
    """The chosen objects go inward, and the others almost as far outward as the sheet allows."""

    def error(labels: Annotations, strength: float, random: Random) -> Annotations:
        outward = 0.95 * by_size(sheet, labels, lambda row: row.outward)
        return move_edges(labels, np.where(choose(labels)[:, None], -10 * strength, outward))

    return error
